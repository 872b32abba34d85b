#include "observe/progress.h"

struct progress progress_for_path(struct text path)
{
    return (struct progress){.is_watched = text_ends_with(path, TEXT("/api/pull")) ||
                                           text_ends_with(path, TEXT("/api/push")) ||
                                           text_ends_with(path, TEXT("/api/create"))};
}

void progress_read(struct progress *progress, struct text bytes)
{
    const struct text start = TEXT("{\"error\":");
    for (size_t i = 0; progress->is_watched && !progress->has_failed && i < bytes.len; i++) {
        if (bytes.data[i] == '\n') {
            progress->matched = 0;
            progress->skips_line = false;
        } else if (!progress->skips_line && bytes.data[i] == start.data[progress->matched]) {
            progress->has_failed = ++progress->matched == start.len;
        } else {
            progress->skips_line = true;
        }
    }
}
