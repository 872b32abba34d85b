#include "file_runs.h"

#include "files.h"
#include "io/log.h"

bool file_runs_read(char **paths, size_t count, const struct filter *filter, size_t limit,
                    struct queue *runs)
{
    struct engine_sources sources = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (files_is_directory(paths[i]))
            ok = engine_sources_add(&sources, (struct engine_source){.dir = paths[i]});
    }
    if (ok)
        ok = engine_sources_runs(&sources, filter, limit, runs);
    if (!ok || sources.gap[0])
        log_line("%s", ok ? sources.gap : "out of memory");
    engine_sources_fini(&sources);
    return ok;
}
