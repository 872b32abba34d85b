/* The description of an engine: all that is particular to it, apart from its wire formats. Each
 * engine has one file in this folder, and the rest of the program asks the description instead of
 * comparing names. A member that an engine has no use for stays zero.
 *
 * Lists are comma-separated. A list of settings holds flags, and the names of variables. */
#pragma once

#include "engines/cure.h"
#include "engines/facts.h"
#include "engines/undo.h"
#include "http/replaced_route.h"

struct command;

/* A flag that makes the engine report a figure in its replies. */
struct reporting_flag {
    const char *flag;
    const char *unless;       /* the settings with which it must not be added */
    const char *unless_named; /* the same, for parts of the model's name or architecture */
    bool spans_give_the_same; /* so it is not added if the engine sends spans */
    undo_function *undo;      /* removes from a reply what the flag adds */
};

/* How to make the engine send its spans to tracecar. */
struct span_export {
    const char *words;     /* space-separated; %s is the intake's URL */
    const char *help_has;  /* what --help shows if the installed version accepts them */
    const char *own;       /* the settings that show that the user has set up tracing */
    const char *unless;    /* the settings under which asking for spans breaks the engine */
    const char *variables; /* NAME=VALUE; each is set unless the user has set it */
    const char *withheld;  /* how the names of its own exporter's variables start */
    /* A route that sets how much is traced, the name in its query, and the variable for that. */
    const char *level_path, *level_name, *level_variable;
    struct replaced_route settings_route; /* one that shows and sets all of the tracing */
    bool uses_python_sdk; /* which is an optional package, and can also send over gRPC */
};

/* The parts of a request's time that an engine's spans can show. */
enum span_part {
    PART_QUEUE,
    PART_PREFILL,
    PART_DECODE,
    PART_DECODE_WAIT, /* from the first token until decoding was scheduled */
    PART_COMPUTE,
    PART_MODEL, /* from joining the queue until the model released the request */
    PART_COUNT,
};

/* Where one part is found. It is the span's own duration, unless `attribute` or `event` is set. */
struct span_shape {
    const char *span_name; /* NULL with an event, which may be on any span */
    enum span_part part;
    const char *attribute;    /* holds the part's length in seconds */
    const char *event;        /* starts the part, which ends with the span */
    bool has_our_name;        /* the span is named as ours for that phase, and replaces it */
    bool may_repeat;          /* on each rank, and after a preemption; the first one counts */
    bool is_last;             /* no further part is to be expected */
    bool is_of_finished_only; /* its figures are wrong for a request that was cut short */
};

/* Where the installed version finds settings that neither its command nor its variables give. The
 * functions add them to the command's defaults. */
struct engine_defaults {
    void (*read_help)(struct command *command, struct text help);
    const char *ini_file; /* under /etc and the user's configuration folder */
    bool (*reads_ini)(struct text help, const char *path); /* whether this version does */
    void (*read_ini)(struct command *command, struct text file);
};

/* Given nothing but a model, `command` chooses its own flags, which `print_flag` prints. */
struct engine_recipe {
    const char *command;
    const char *print_flag;
};

/* The flags to suggest when replies keep lacking a figure. */
struct engine_hints {
    const char *cached_flag;
    const char *timings_flag;
    /* If set, only replies in this format can have timings, and those have a cached count anyway.
     */
    const char *native_format;
};

/* The parts of a reply by which an engine may be recognised. */
enum reply_sign {
    SIGN_SERVER,      /* the Server header */
    SIGN_FINGERPRINT, /* `system_fingerprint` */
    SIGN_ID,
};

/* What a prompt's count of tokens says about an engine that cuts long prompts. */
enum cut_evidence {
    CUT_IMPOSSIBLE,
    CUT_POSSIBLE, /* a cut leaves this many under some settings */
    CUT_TYPICAL,  /* a cut leaves just this many by default, but so may a prompt that fits */
    CUT_EVIDENT,
};

/* What is known of one prompt that such an engine has computed. */
struct kept_prompt {
    const char *version; /* the engine's; empty if it is not known */
    int64_t tokens;
    int64_t context_tokens;
    bool is_embedded;
};

enum cache_unit {
    CACHE_UNIT_UNKNOWN,
    CACHE_BY_BLOCK, /* one pool of blocks, of which the least recently used are evicted */
    CACHE_BY_SLOT,  /* one sequence of tokens in each slot */
};

/* How its prefix cache is arranged. */
struct engine_cache {
    enum cache_unit unit;
    /* Whether this version gives a prompt the slot that shares most of its start, however little,
     * and keeps nothing of what that held. */
    bool (*overwrites_slots)(const char *version);
    /* These set the share of a prompt that a slot must hold, to be chosen before the oldest one. */
    const char *similarity_settings;
    const char *sleep_settings; /* with which it unloads its one model while it is idle */
};

/* A part of an error's message that shows its cause. */
struct error_sign {
    const char *words;
    enum cause cause;
};

struct engine {
    const char *name;
    const char *spellings; /* of its command: a program or "-m MODULE", then any subcommand */

    /* Where it listens. Of several flags, tracecar writes the first. It must have flags for both
     * the host and the port, or else `host_variable` and `parse_address`. */
    const char *host_flags;
    const char *port_flags;
    const char *host_variable;
    const char *port_variable;
    const char *default_host;
    const char *default_port; /* NULL if it differs between versions: see `defaults` */
    /* For an engine whose host variable has the port too. */
    void (*parse_address)(struct text value, struct text *host, struct text *port);
    bool takes_only_ip_hosts;  /* any other host means every interface */
    bool is_dual_stack;        /* 0.0.0.0 takes IPv6 too */
    const char *follower_flag; /* another server's host, which defaults to this one's */

    /* How it reads its settings. */
    const char *help_flags;     /* tried in turn */
    const char *python_package; /* if it is in Python, whose slow help is then kept */
    const char *config_flag;
    const char *harmless_settings; /* whose values may be shown, beyond those of launch/display.c */
    const char *synonyms;          /* lists of the spellings of one setting, separated by spaces */
    bool abbreviates;              /* it takes the start of a flag for the whole flag */
    struct engine_defaults defaults;
    struct engine_recipe recipe;

    /* When it cannot be moved to a private port. */
    const char *tls;
    const char *immovable; /* settings under which its address is not just one HTTP server's */
    /* The same for what depends on a setting's value. Returns a phrase that names it, or NULL. */
    const char *(*find_immovable)(const struct command *command);

    /* How it treats its callers. */
    const char *ready_path;
    bool checks_host_on_loopback;
    bool is_on_uvicorn; /* which takes a caller's address from X-Forwarded-For, if it trusts us */
    /* How long it may go on with a cancelled request, if it does not stop at its next write. */
    int64_t works_after_cancel_ns;
    const char
        *resume_header; /* with which a stream runs to its end, for the client to come back */

    /* What it reports, and how to make it. */
    struct reporting_flag reporting[MAX_UNDO_FUNCTIONS];
    bool streams_need_usage;  /* a stream has its counts only if the request asks for them */
    bool moves_fingerprint;   /* from a stream's finishes to its usage event, if it has one */
    const char *forces_usage; /* the flag with which every stream has its counts */
    struct span_export spans;
    const struct span_shape *span_shapes; /* ends with a zeroed one */
    struct engine_hints hints;

    /* Its troubles, and their cures. */
    /* The finish reason that some of its replies give for an abort. It counts the token at which it
     * stops, so such a reply with no token at all was aborted. */
    const char *hidden_abort_reason;
    const struct error_sign *error_signs; /* ends with a zeroed one */
    /* Set if it loads models on demand: the time after which it unloads an idle one. */
    double (*idle_unload_s)(struct text settings);
    /* Leaves `cure` alone if none of its settings helps. */
    void (*find_cure)(const struct cure_need *need, struct cure *cure);

    /* How to tell which engine it is, what its limits are, and how it is doing. */
    bool (*has_sign)(enum reply_sign sign, struct text value);
    bool shares_its_format; /* so a reply in that format does not show that it is this engine */
    void (*read_command)(const struct command *command, struct engine_limits *limits);
    const char *variable_prefix; /* of the variables that are its settings */
    struct engine_routes routes;
    struct engine_cache cache;
    /* Set if it drops what does not fit the context, and does not say so. */
    enum cut_evidence (*find_cut)(const struct kept_prompt *prompt);
};

/* Ends in NULL. */
extern const struct engine *const engine_list[];
/* Stands for any other. */
extern const struct engine engine_unknown;
/* Those that a wire dialect can recognise. */
extern const struct engine ollama_engine, sglang_engine, triton_engine, vllm_engine;

/* NULL if the value is not typical of any. */
const struct engine *engine_of_sign(enum reply_sign sign, struct text value);

/* Whether some engine has this as its `resume_header`. */
bool engine_is_resume_header(struct text name);
/* How long the engine may go on with a request whose call was closed. `engine` is NULL or
 * `engine_unknown` if it could be any. */
int64_t engine_work_after_cancel_ns(const struct engine *engine, const struct record *record);
/* The first of the spellings of that setting, or else `name` itself. */
struct text engine_usual_spelling(const struct engine *engine, struct text name);
/* The unknown engine, if none has that name. */
const struct engine *engine_named(struct text name);
/* Tries every engine's signs, since an error seldom shows whose it is. CAUSE_NONE if it has none.
 */
enum cause engine_cause_of_error(struct text message);

/* The engine that is known to have served it, or else the one that it resembles, or the unknown. */
const struct engine *engine_of_record(const struct record *record);
