#include "span_tree.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/pool.h"

enum {
    MAX_DEPTH = 64 /* which also ends a loop of parents */
};

struct span_node {
    struct subtree_figures subtree; /* first, for span_tree_release */
    struct span_link span;
    struct span_id parent_id; /* once it has arrived */
    struct node_list *list;   /* NULL while it is claimed */
    int64_t expires_ns;
    TAILQ_ENTRY(span_node) order;
    UT_hash_handle hh;
};

TAILQ_HEAD(node_list, span_node);

static struct pool node_pool = POOL_OF(struct span_node);

struct span_tree {
    struct stash *stash;
    int64_t keep_ns;
    size_t max_nodes;
    struct span_node *by_span;
    /* Each oldest first. */
    struct node_list arrived;
    struct node_list missing;
    size_t listed;
    size_t span_count;
    size_t span_room_bytes;
};

struct span_tree *span_tree_new(struct stash *stash, int64_t keep_ns, size_t max_bytes)
{
    struct span_tree *tree = malloc(sizeof(*tree));
    if (!tree)
        return NULL;
    *tree = (struct span_tree){.stash = stash,
                               .keep_ns = keep_ns,
                               .max_nodes = max_bytes / sizeof(struct span_node),
                               .span_room_bytes = max_bytes};
    TAILQ_INIT(&tree->arrived);
    TAILQ_INIT(&tree->missing);
    return tree;
}

static void remove_from_list(struct span_tree *tree, struct span_node *node)
{
    if (!node->list)
        return;
    TAILQ_REMOVE(node->list, node, order);
    node->list = NULL;
    tree->listed--;
}

static void move_to(struct span_tree *tree, struct span_node *node, struct node_list *list,
                    int64_t now_ns)
{
    remove_from_list(tree, node);
    TAILQ_INSERT_TAIL(list, node, order);
    node->list = list;
    node->expires_ns = now_ns + tree->keep_ns;
    tree->listed++;
}

static void hold_span(struct span_tree *tree, struct subtree_figures *subtree,
                      struct span_group *span)
{
    if (span->bytes > tree->span_room_bytes || !queue_push(&subtree->spans, span))
        return;
    span_group_retain(span);
    tree->span_room_bytes -= span->bytes;
    tree->span_count++;
}

struct span_group *span_tree_take_span(struct span_tree *tree, struct subtree_figures *subtree)
{
    struct span_group *span = queue_pop(&subtree->spans);
    if (span) {
        tree->span_room_bytes += span->bytes;
        tree->span_count--;
    } else {
        queue_fini(&subtree->spans);
    }
    return span;
}

size_t span_tree_span_count(const struct span_tree *tree)
{
    return tree->span_count;
}

/* With no `to`, they are dropped. */
static void move_spans(struct span_tree *tree, struct span_node *from, struct span_node *to)
{
    for (struct span_group *span; (span = span_tree_take_span(tree, &from->subtree));) {
        if (to)
            hold_span(tree, &to->subtree, span);
        span_group_release(span);
    }
}

static void forget(struct span_tree *tree, struct span_node *node)
{
    move_spans(tree, node, NULL);
    remove_from_list(tree, node);
    MAP_DELETE(tree->by_span, node);
    pool_return(&node_pool, node);
}

static struct span_node *find_or_add(struct span_tree *tree, const struct span_link *span)
{
    struct span_node *node;
    HASH_FIND(hh, tree->by_span, span, sizeof(*span), node);
    if (node)
        return node;
    node = pool_take(&node_pool);
    if (!node)
        return NULL;
    *node = (struct span_node){.span = *span};
    HASH_ADD(hh, tree->by_span, span, sizeof(*span), node);
    if (MAP_ADDED(node->hh))
        return node;
    pool_return(&node_pool, node);
    return NULL;
}

static struct span_node *nearest_missing(struct span_tree *tree, struct span_link span)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        struct span_node *node = find_or_add(tree, &span);
        if (!node || node->list != &tree->arrived)
            return node;
        span.span_id = node->parent_id;
    }
    return NULL;
}

struct subtree_figures *span_tree_add(struct span_tree *tree, const struct span_id *id,
                                      const struct span_link *parent,
                                      const struct span_figures *figures,
                                      struct span_group *undecided, int64_t now_ns)
{
    struct span_node *node = find_or_add(tree, &(struct span_link){parent->trace_id, *id});
    /* An exporter that retries can deliver a span twice. */
    if (!node || node->list == &tree->arrived || node->subtree.request)
        return NULL;
    node->parent_id = parent->span_id;
    move_to(tree, node, &tree->arrived, now_ns);
    struct span_figures *own = &node->subtree.figures;
    span_figures_merge(own, figures);
    if (undecided)
        hold_span(tree, &node->subtree, undecided);

    bool is_empty = span_figures_are_empty(own) && !node->subtree.spans.count;
    struct span_node *ancestor = is_empty ? NULL : nearest_missing(tree, *parent);
    move_spans(tree, node, ancestor);
    if (!ancestor)
        return NULL;
    span_figures_merge(&ancestor->subtree.figures, own);
    if (!ancestor->subtree.request)
        move_to(tree, ancestor, &tree->missing, now_ns);
    return &ancestor->subtree;
}

struct subtree_figures *span_tree_claim(struct span_tree *tree, const struct span_link *span,
                                        struct held_request *request)
{
    struct span_node *node = find_or_add(tree, span);
    if (!node || node->list == &tree->arrived || node->subtree.request)
        return NULL;
    remove_from_list(tree, node);
    node->subtree.request = request;
    return &node->subtree;
}

void span_tree_release(struct span_tree *tree, struct subtree_figures *subtree)
{
    forget(tree, (struct span_node *)subtree);
}

void span_tree_trim(struct span_tree *tree, int64_t now_ns)
{
    /* Most spans that have arrived are leaves, which nothing will ask for. */
    struct node_list *const lists[] = {&tree->arrived, &tree->missing};
    for (size_t i = 0; i < ARRAY_COUNT(lists); i++) {
        for (struct span_node *node = TAILQ_FIRST(lists[i]), *next; node; node = next) {
            bool has_room = tree->listed <= tree->max_nodes, sampled;
            if (has_room && node->expires_ns >= now_ns)
                break;
            next = TAILQ_NEXT(node, order);
            if (has_room && lists[i] == &tree->missing &&
                stash_find_trace(tree->stash, &node->span.trace_id, &sampled))
                move_to(tree, node, lists[i], now_ns);
            else
                forget(tree, node);
        }
    }
}

void span_tree_free(struct span_tree *tree)
{
    if (!tree)
        return;
    tree->max_nodes = 0;
    span_tree_trim(tree, 0);
    free(tree);
}
