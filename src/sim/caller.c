#include "caller.h"

#include "client.h"
#include "clock.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define REQUEST_TIMEOUT_S 120L

struct sim_reading {
    const struct caller *caller;
    FILE *text;
    char line[4096]; /* a longer line is cut, and then holds no event */
    size_t line_length;
    size_t events;
    bool hung_up;
};

static void read_line(struct sim_reading *reading)
{
    static const char prefix[] = "data: ";
    size_t skip = sizeof(prefix) - 1;
    if (reading->line_length < skip || memcmp(reading->line, prefix, skip) != 0)
        return;

    const char *content;
    json_t *event = json_loadb(reading->line + skip, reading->line_length - skip, 0, NULL);
    if (json_unpack(event, "{s:[{s:{s:s}}]}", "choices", "delta", "content", &content) == 0)
        fputs(content, reading->text);
    json_decref(event);
    if (++reading->events == reading->caller->hang_up_after_events)
        reading->hung_up = true;
}

static size_t read_reply(char *data, size_t size, size_t count, void *context)
{
    struct sim_reading *reading = context;
    for (size_t i = 0; i < size * count; i++) {
        if (data[i] == '\n') {
            read_line(reading);
            reading->line_length = 0;
        } else if (reading->line_length < sizeof(reading->line)) {
            reading->line[reading->line_length++] = data[i];
        }
    }
    return reading->hung_up ? 0 : size * count;
}

static int abort_if_stopped(void *context, curl_off_t download_total, curl_off_t downloaded,
                            curl_off_t upload_total, curl_off_t uploaded)
{
    struct sim_reading *reading = context;
    (void)download_total;
    (void)downloaded;
    (void)upload_total;
    (void)uploaded;

    if (!sim_clock_sleep_until(0, reading->caller->stop_fd, POLLIN))
        reading->hung_up = true;
    return reading->hung_up;
}

static struct curl_slist *headers_of(const struct caller *caller)
{
    char line[128];
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    snprintf(line, sizeof(line), "traceparent: 00-%s-%s-01", caller->trace_id, caller->span_id);
    headers = curl_slist_append(headers, line);
    if (*caller->session_id) {
        snprintf(line, sizeof(line), "X-Session-ID: %s", caller->session_id);
        headers = curl_slist_append(headers, line);
    }
    return headers;
}

/* True if the reply came whole, with the expected status. */
static bool transfer(struct sim_reading *reading, const char *path, const char *body)
{
    const struct caller *caller = reading->caller;
    CURL *curl = client_new(caller->target, path);
    if (!curl)
        return false;

    struct curl_slist *headers = headers_of(caller);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, read_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reading);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, abort_if_stopped);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, reading);
    CURLcode result;
    long status = client_perform(curl, &result);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);

    if (reading->hung_up)
        return false;
    if (result != CURLE_OK)
        fprintf(stderr, "tracecar-sim: %s: %s\n", path, curl_easy_strerror(result));
    else if (status != 200)
        fprintf(stderr, "tracecar-sim: %s answered %ld\n", path, status);
    return result == CURLE_OK && status == 200;
}

void caller_init(struct caller *caller, const char *target, int stop_fd)
{
    *caller = (struct caller){.target = target, .stop_fd = stop_fd};
    ids_random_hex(caller->trace_id, sizeof(caller->trace_id));
    ids_random_hex(caller->span_id, sizeof(caller->span_id));
}

char *caller_post(struct caller *caller, const char *path, json_t *body)
{
    char *text = NULL;
    size_t length;
    char *json = json_dumps(body, JSON_COMPACT);
    struct sim_reading reading = {.caller = caller, .text = open_memstream(&text, &length)};

    bool answered = json && reading.text && transfer(&reading, path, json);
    if (reading.text)
        fclose(reading.text);
    free(json);
    json_decref(body);

    if (answered)
        return text;
    caller->unexpected_results += !reading.hung_up;
    free(text);
    return NULL;
}
