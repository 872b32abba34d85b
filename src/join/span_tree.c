#include "span_tree.h"

#include <stdlib.h>

#include "base/map.h"

enum {
    MAX_DEPTH = 64 /* which also ends a loop of parents */
};

struct node {
    struct gathering gathering; /* first, for lineage_release */
    struct span_link span;
    struct span_id parent_id; /* once it has arrived */
    struct node_list *list;   /* NULL while it is claimed */
    int64_t expires_ns;
    TAILQ_ENTRY(node) order;
    UT_hash_handle hh;
};

TAILQ_HEAD(node_list, node);

struct lineage {
    struct stash *stash;
    int64_t keep_ns;
    size_t max_nodes;
    struct node *by_span;
    /* Each oldest first. */
    struct node_list arrived;
    struct node_list missing;
    size_t listed;
    size_t span_count;
    size_t span_room_bytes;
};

struct lineage *lineage_new(struct stash *stash, int64_t keep_ns, size_t max_bytes)
{
    struct lineage *lineage = malloc(sizeof(*lineage));
    if (!lineage)
        return NULL;
    *lineage = (struct lineage){.stash = stash,
                                .keep_ns = keep_ns,
                                .max_nodes = max_bytes / sizeof(struct node),
                                .span_room_bytes = max_bytes};
    TAILQ_INIT(&lineage->arrived);
    TAILQ_INIT(&lineage->missing);
    return lineage;
}

static void unlist(struct lineage *lineage, struct node *node)
{
    if (!node->list)
        return;
    TAILQ_REMOVE(node->list, node, order);
    node->list = NULL;
    lineage->listed--;
}

static void move_to(struct lineage *lineage, struct node *node, struct node_list *list,
                    int64_t now_ns)
{
    unlist(lineage, node);
    TAILQ_INSERT_TAIL(list, node, order);
    node->list = list;
    node->expires_ns = now_ns + lineage->keep_ns;
    lineage->listed++;
}

static void hold_span(struct lineage *lineage, struct gathering *gathering, struct span_group *span)
{
    if (span->bytes > lineage->span_room_bytes || !queue_push(&gathering->spans, span))
        return;
    span_group_retain(span);
    lineage->span_room_bytes -= span->bytes;
    lineage->span_count++;
}

struct span_group *lineage_take_span(struct lineage *lineage, struct gathering *gathering)
{
    struct span_group *span = queue_pop(&gathering->spans);
    if (span) {
        lineage->span_room_bytes += span->bytes;
        lineage->span_count--;
    } else {
        queue_fini(&gathering->spans);
    }
    return span;
}

size_t lineage_span_count(const struct lineage *lineage)
{
    return lineage->span_count;
}

/* With no `to`, they are dropped. */
static void move_spans(struct lineage *lineage, struct node *from, struct node *to)
{
    for (struct span_group *span; (span = lineage_take_span(lineage, &from->gathering));) {
        if (to)
            hold_span(lineage, &to->gathering, span);
        span_group_release(span);
    }
}

static void forget(struct lineage *lineage, struct node *node)
{
    move_spans(lineage, node, NULL);
    unlist(lineage, node);
    MAP_DELETE(lineage->by_span, node);
    free(node);
}

static struct node *find_or_add(struct lineage *lineage, const struct span_link *span)
{
    struct node *node;
    HASH_FIND(hh, lineage->by_span, span, sizeof(*span), node);
    if (node || !(node = calloc(1, sizeof(*node))))
        return node;
    node->span = *span;
    HASH_ADD(hh, lineage->by_span, span, sizeof(*span), node);
    if (MAP_ADDED(node->hh))
        return node;
    free(node);
    return NULL;
}

static struct node *nearest_missing(struct lineage *lineage, struct span_link span)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        struct node *node = find_or_add(lineage, &span);
        if (!node || node->list != &lineage->arrived)
            return node;
        span.span_id = node->parent_id;
    }
    return NULL;
}

struct gathering *lineage_add(struct lineage *lineage, const struct span_id *id,
                              const struct span_link *parent, const struct findings *findings,
                              struct span_group *undecided, int64_t now_ns)
{
    struct node *node = find_or_add(lineage, &(struct span_link){parent->trace_id, *id});
    /* An exporter that retries can deliver a span twice. */
    if (!node || node->list == &lineage->arrived || node->gathering.request)
        return NULL;
    node->parent_id = parent->span_id;
    move_to(lineage, node, &lineage->arrived, now_ns);
    struct findings *subtree = &node->gathering.findings;
    findings_merge(subtree, findings);
    if (undecided)
        hold_span(lineage, &node->gathering, undecided);

    bool is_empty = findings_are_empty(subtree) && !node->gathering.spans.count;
    struct node *ancestor = is_empty ? NULL : nearest_missing(lineage, *parent);
    move_spans(lineage, node, ancestor);
    if (!ancestor)
        return NULL;
    findings_merge(&ancestor->gathering.findings, subtree);
    if (!ancestor->gathering.request)
        move_to(lineage, ancestor, &lineage->missing, now_ns);
    return &ancestor->gathering;
}

struct gathering *lineage_claim(struct lineage *lineage, const struct span_link *span,
                                struct awaited *request)
{
    struct node *node = find_or_add(lineage, span);
    if (!node || node->list == &lineage->arrived || node->gathering.request)
        return NULL;
    unlist(lineage, node);
    node->gathering.request = request;
    return &node->gathering;
}

void lineage_release(struct lineage *lineage, struct gathering *gathering)
{
    forget(lineage, (struct node *)gathering);
}

void lineage_trim(struct lineage *lineage, int64_t now_ns)
{
    /* Most spans that have arrived are leaves, which nothing will ask for. */
    struct node_list *const lists[] = {&lineage->arrived, &lineage->missing};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        for (struct node *node = TAILQ_FIRST(lists[i]), *next; node; node = next) {
            bool has_room = lineage->listed <= lineage->max_nodes, sampled;
            if (has_room && node->expires_ns >= now_ns)
                break;
            next = TAILQ_NEXT(node, order);
            if (has_room && lists[i] == &lineage->missing &&
                stash_find_trace(lineage->stash, &node->span.trace_id, &sampled))
                move_to(lineage, node, lists[i], now_ns);
            else
                forget(lineage, node);
        }
    }
}

void lineage_free(struct lineage *lineage)
{
    if (!lineage)
        return;
    lineage->max_nodes = 0;
    lineage_trim(lineage, 0);
    free(lineage);
}
