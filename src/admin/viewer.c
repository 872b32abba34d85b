#include "assets.h"
#include "handlers.h"

static const char *content_type_of(struct text name)
{
    if (text_ends_with(name, TEXT(".js")))
        return "text/javascript; charset=utf-8";
    if (text_ends_with(name, TEXT(".css")))
        return "text/css; charset=utf-8";
    if (text_ends_with(name, TEXT(".svg")))
        return "image/svg+xml";
    return "text/html; charset=utf-8";
}

void viewer_serve(const struct query *query, struct answer *answer)
{
    struct text name = query->subject.data ? query->subject : TEXT("index.html");
    for (const struct asset *asset = viewer_assets; asset->name; asset++) {
        if (text_is(name, asset->name)) {
            answer->content_type = content_type_of(name);
            buf_add(&answer->body, (struct text){(const char *)asset->bytes, asset->len});
            return;
        }
    }
    answer_error(answer, MHD_HTTP_NOT_FOUND, "the viewer has no such file");
}
