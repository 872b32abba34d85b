#include "traffic.h"

#include "client.h"
#include "clock.h"
#include "scenes.h"

#include <poll.h>
#include <pthread.h>

#define PROBE_INTERVAL_NS (100 * NS_PER_MS)
#define PROBE_TIMEOUT_MS 1000L
#define STARTUP_TIMEOUT_S 30
#define PAUSE_BETWEEN_ROUNDS_NS (10 * NS_PER_S)

struct scene_run {
    const struct scene *scene;
    struct caller caller;
    pthread_t thread;
    bool started;
};

/* False if told to stop. */
static bool pause_for(uint64_t duration_ns, int stop_fd)
{
    return sim_clock_sleep_until(sim_clock_now_ns() + duration_ns, stop_fd, POLLIN);
}

/* A 5xx is a proxy whose engine is not up yet. */
static bool is_up(const char *target)
{
    CURL *curl = client_new(target, "/health");
    if (!curl)
        return false;
    CURLcode result;
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, PROBE_TIMEOUT_MS);
    long status = client_perform(curl, &result);
    curl_easy_cleanup(curl);
    return status > 0 && status < 500;
}

static void *run_scene(void *context)
{
    struct scene_run *run = context;
    if (pause_for(run->scene->start_ms * NS_PER_MS, run->caller.stop_fd))
        run->scene->play(&run->caller);
    return NULL;
}

/* True if every request went as intended. */
static bool play_round(const char *target, int stop_fd)
{
    struct scene_run runs[SCENE_COUNT];
    for (size_t i = 0; i < SCENE_COUNT; i++) {
        runs[i].scene = &scenes[i];
        caller_init(&runs[i].caller, target, stop_fd);
        runs[i].started = pthread_create(&runs[i].thread, NULL, run_scene, &runs[i]) == 0;
    }
    bool as_intended = true;
    for (size_t i = 0; i < SCENE_COUNT; i++) {
        if (runs[i].started)
            pthread_join(runs[i].thread, NULL);
        as_intended &= runs[i].started && runs[i].caller.unexpected_results == 0;
    }
    return as_intended;
}

int traffic_run(const struct traffic_options *options, int stop_fd)
{
    uint64_t give_up_ns = sim_clock_now_ns() + STARTUP_TIMEOUT_S * NS_PER_S;
    while (!is_up(options->target)) {
        if (sim_clock_now_ns() > give_up_ns) {
            fprintf(stderr, "tracecar-sim: --target %s did not come up within %d s\n",
                    options->target, STARTUP_TIMEOUT_S);
            return 1;
        }
        if (!pause_for(PROBE_INTERVAL_NS, stop_fd))
            return 0;
    }

    if (options->rounds == 0) {
        do
            play_round(options->target, stop_fd);
        while (pause_for(PAUSE_BETWEEN_ROUNDS_NS, stop_fd));
        return 0;
    }

    bool as_intended = true;
    for (unsigned round = 0; round < options->rounds && pause_for(0, stop_fd); round++)
        as_intended &= play_round(options->target, stop_fd);
    return as_intended ? 0 : 1;
}
