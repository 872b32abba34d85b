#include "metrics/exposition.h"

#include "base/emit.h"

void exposition_family(struct exposition *exposition, const char *name, const char *type,
                       const char *help)
{
    int len = (int)strlen(name);
    if (exposition->openmetrics && strcmp(type, "counter") == 0)
        len -= (int)strlen("_total");
    buf_printf(exposition->out, "# HELP %.*s %s\n# TYPE %.*s %s\n", len, name, help, len, name,
               type);
}

void exposition_sample(struct exposition *exposition, const char *name, const char *labels,
                       double value)
{
    buf_printf(exposition->out, labels[0] ? "%s{%s} " : "%s%s ", name, labels);
    emit_double(exposition->out, value);
    buf_putc(exposition->out, '\n');
}

void exposition_counter(struct exposition *exposition, const char *name, const char *help,
                        double value)
{
    exposition_family(exposition, name, "counter", help);
    exposition_sample(exposition, name, "", value);
}

void exposition_gauge(struct exposition *exposition, const char *name, const char *help,
                      double value)
{
    exposition_family(exposition, name, "gauge", help);
    exposition_sample(exposition, name, "", value);
}

void exposition_end(struct exposition *exposition)
{
    if (exposition->openmetrics)
        buf_puts(exposition->out, "# EOF\n");
}

void exposition_add_label(struct buf *labels, const char *name, struct text value)
{
    buf_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    while (value.len) {
        size_t len = text_char_len(value);
        unsigned char first = (unsigned char)value.data[0];
        if (first == '\n') {
            buf_puts(labels, "\\n");
        } else if (!len || first < ' ') {
            buf_puts(labels, "\xef\xbf\xbd"); /* the formats have no escape for these */
        } else {
            buf_puts(labels, first == '"' || first == '\\' ? "\\" : "");
            buf_add(labels, (struct text){value.data, len});
        }
        value = text_after(value, len ? len : 1);
    }
    buf_putc(labels, '"');
}
