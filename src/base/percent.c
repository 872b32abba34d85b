#include "base/percent.h"

void percent_decode(struct buf *out, struct text encoded)
{
    for (size_t i = 0; i < encoded.len; i++) {
        uint8_t byte;
        if (encoded.data[i] == '%' && encoded.len - i > 2 &&
            hex_decode(&byte, 1, (struct text){encoded.data + i + 1, 2})) {
            buf_putc(out, (char)byte);
            i += 2;
        } else {
            buf_putc(out, encoded.data[i]);
        }
    }
}
