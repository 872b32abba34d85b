#include "base/zstd.h"

#include <zstd.h>
#include <zstd_errors.h>

static enum error decompress_frames(ZSTD_DCtx *context, ZSTD_inBuffer input, struct buf *out)
{
    for (;;) {
        char piece[16 * KIB];
        ZSTD_outBuffer output = {piece, sizeof(piece), 0};
        size_t status = ZSTD_decompressStream(context, &output, &input);
        if (ZSTD_isError(status))
            return ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation ? ERROR_NO_MEMORY
                                                                             : ERROR_CORRUPT;
        buf_add(out, (struct text){piece, output.pos});
        if (out->error || (!status && input.pos == input.size))
            return out->error;
        if (input.pos == input.size && output.pos < output.size)
            return ERROR_CORRUPT; /* the last frame is cut short */
    }
}

enum error zstd_inflate(struct buf *out, struct text packed)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return ERROR_NO_MEMORY;
    enum error error = decompress_frames(context, (ZSTD_inBuffer){packed.data, packed.len, 0}, out);
    ZSTD_freeDCtx(context);
    return error;
}
