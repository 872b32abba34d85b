/* tracecar status */
#include <getopt.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "admin_client.h"
#include "answer.h"
#include "base/skim.h"
#include "commands/commands.h"
#include "commands/text/status_screen.h"
#include "commands/text/terminal.h"
#include "history/disk/default_dirs.h"
#include "io/log.h"
#include "settings/settings.h"

static const int64_t timeout_ns = 5 * SECOND_NS;

static const char usage[] =
    "Usage: tracecar status [--watch] [--json] [URL]\n"
    "\n"
    "Shows the engine's state and limits, what is wrong now, and each request in\n"
    "flight. URL is a sidecar's admin port, whose token is TRACECAR_ADMIN_TOKEN.\n"
    "Without it, the sidecars that use the default data directories are asked, or\n"
    "else the default admin address. The exit status is 0 if every engine is\n"
    "serving, and 1 if one is not or no sidecar answers.\n"
    "\n"
    "  --watch  show it anew every second, until it is interrupted\n"
    "  --json   print JSON for scripts, a line for each sidecar\n"
    "\n"
    "Example:\n"
    "  tracecar status --watch\n";

struct status_arguments {
    bool watch;
    bool json;
    const char *url; /* or NULL */
};

/* What one round of questions found. */
struct screen {
    const struct status_arguments *arguments;
    bool is_redrawn; /* in the same place, so problems must be part of it */
    int max_lines;
    struct buf text;
    bool is_all_serving;
};

/* Leaves a line for the prompt. */
static int terminal_lines(void)
{
    struct winsize size;
    bool is_known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1;
    return is_known ? size.ws_row - 1 : INT_MAX;
}

static void say_problem(struct screen *screen, const char *problem)
{
    if (!screen->is_redrawn) {
        log_line("%s", problem);
        return;
    }
    screen_add_wrapped(&screen->text, text_of(problem), 0, 0);
    buf_putc(&screen->text, '\n');
}

/* It gets an equal share of the lines that are left for it and the `later` sidecars. */
static void add_answer(struct screen *screen, const char *url, struct text status, size_t later)
{
    struct buf *text = &screen->text;
    if (screen->arguments->json) {
        buf_add(text, text_split(&status, '\n'));
        buf_putc(text, '\n');
        return;
    }
    if (text->len)
        buf_putc(text, '\n');
    int lines_left = screen->max_lines - status_screen_count_lines(buf_text(text));
    status_screen_add(text, url, status, lines_left / (int)(later + 1));
}

/* Returns whether anything answered. */
static bool ask(struct screen *screen, const char *url, size_t later)
{
    struct admin_reply reply;
    bool is_ok = admin_client_get(url, "/api/status", timeout_ns, &reply);
    struct text status = buf_text(&reply.body);
    struct text state = skim_member(skim_member(status, "engine"), "state");
    if (skim_is_string(state))
        add_answer(screen, url, status, later);
    else if (is_ok)
        say_problem(screen, "that is not the admin port of a tracecar sidecar");
    else
        say_problem(screen, reply.problem);
    screen->is_all_serving &= skim_string_is(state, "serving");
    bool has_answered = reply.status != 0;
    admin_reply_fini(&reply);
    return has_answered;
}

static void ask_default_address(struct screen *screen)
{
    char url[sizeof("http://") + ADDRESS_TEXT_BYTES];
    snprintf(url, sizeof(url), "http://%s", option_find(TEXT("admin-listen"))->default_value);
    if (!ask(screen, url, 0))
        say_problem(screen, "no sidecar was found; start one, or give the URL of its viewer");
}

static void say_admin_port_is_off(struct screen *screen, const char *path)
{
    char problem[PATH_MAX + 128];
    snprintf(problem, sizeof(problem),
             "the sidecar that uses %s cannot be asked, since its admin port is not open", path);
    say_problem(screen, problem);
    screen->is_all_serving = false;
}

static void ask_all(struct screen *screen)
{
    struct default_dirs dirs = {0};
    if (!default_dirs_list(&dirs)) {
        buf_fail(&screen->text, ERROR_NO_MEMORY);
        return;
    }
    size_t left = 0;
    for (size_t i = 0; i < dirs.count; i++)
        left += dirs.items[i].is_in_use;
    if (!left)
        ask_default_address(screen);
    for (size_t i = 0; i < dirs.count; i++) {
        const struct default_dir *dir = &dirs.items[i];
        left -= dir->is_in_use;
        if (dir->admin_url[0])
            ask(screen, dir->admin_url, left);
        else if (dir->is_in_use)
            say_admin_port_is_off(screen, dir->path);
    }
    default_dirs_fini(&dirs);
}

/* It writes over the last screen, since clearing that first would flicker. No mode of the terminal
 * is changed, so an interruption leaves nothing to restore. */
static void redraw(const struct screen *screen)
{
    fputs("\033[H", stdout);
    struct text rest = buf_text(&screen->text);
    for (int i = 0; rest.len && i < screen->max_lines; i++) {
        struct text line = text_split(&rest, '\n');
        if (rest.len && i == screen->max_lines - 1)
            line = TEXT("The rest does not fit; `tracecar status | less` shows it all.");
        printf("\033[K%.*s\n", (int)line.len, line.data);
    }
    fputs("\033[J", stdout);
}

/* False if the answer could not be written. */
static bool show_once(const struct status_arguments *arguments, bool *is_all_serving)
{
    struct screen screen = {
        .arguments = arguments,
        .is_redrawn = arguments->watch && !arguments->json && screen_is_terminal(STDOUT_FILENO),
        .max_lines = terminal_lines(),
        .text = BUF(GIB),
        .is_all_serving = true,
    };
    if (arguments->url)
        ask(&screen, arguments->url, 0);
    else
        ask_all(&screen);
    if (arguments->watch && !arguments->json && !screen.is_redrawn && screen.text.len)
        buf_putc(&screen.text, '\n');
    if (screen.is_redrawn)
        redraw(&screen);
    else
        fwrite(buf_text(&screen.text).data, 1, screen.text.len, stdout);
    const char *problem = screen.text.error ? "out of memory" : NULL;
    buf_fini(&screen.text);
    *is_all_serving = screen.is_all_serving;
    return answer_finish(&BUF(0), problem) == EXIT_SUCCESS;
}

static int run(const struct status_arguments *arguments)
{
    bool is_all_serving;
    while (show_once(arguments, &is_all_serving)) {
        if (!arguments->watch)
            return is_all_serving ? EXIT_SUCCESS : EXIT_FAILURE;
        sleep(1);
    }
    return EXIT_FAILURE;
}

int status_main(int argc, char **argv)
{
    static const struct option flags[] = {{"watch", no_argument, NULL, 'w'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    struct status_arguments arguments = {0};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        switch (code) {
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'w':
            arguments.watch = true;
            break;
        case 'j':
            arguments.json = true;
            break;
        default:
            usage_report_bad_flag(code, argv, "tracecar status --help");
            return EXIT_USAGE;
        }
    }
    arguments.url = argv[optind];
    if (argc - optind > 1 || (arguments.url && !admin_client_is_url(arguments.url))) {
        log_line("status takes one URL, such as http://127.0.0.1:8711, or none");
        return EXIT_USAGE;
    }
    return run(&arguments);
}
