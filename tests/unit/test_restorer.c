/* Taking an engine's additions out of a reply, wherever the reads happen to split it. */
#include "engines/engine.h"
#include "observe/restorer.h"
#include "unit.h"

/* ' stands for ". */
static void add_json(struct buf *out, const char *json)
{
    for (; *json; json++)
        buf_putc(out, (char)(*json == '\'' ? '"' : *json));
}

static void expect(bool is_streamed, const char *given, const char *restored)
{
    struct undo_list vllm = {{vllm_engine.reporting[0].undo, vllm_engine.reporting[1].undo}, 2};
    struct record *record = record_new();
    struct buf in = BUF(MIB), wanted = BUF(MIB), out = BUF(MIB);
    add_json(&in, given);
    add_json(&wanted, restored ? restored : given);
    for (size_t piece = 1; piece <= in.len; piece++) {
        struct restorer restorer;
        restorer_init(&restorer, &vllm, record);
        buf_clear(&out);
        for (size_t at = 0; at < in.len; at += piece) {
            struct text bytes = {in.data + at, at + piece < in.len ? piece : in.len - at};
            buf_add(&out, restorer_pass(&restorer, bytes, is_streamed, false));
        }
        buf_add(&out, restorer_pass(&restorer, TEXT(""), is_streamed, true));
        assert_string_equal(buf_string(&out), buf_string(&wanted));
        restorer_fini(&restorer);
    }
    buf_fini(&in);
    buf_fini(&wanted);
    buf_fini(&out);
    record_release(record);
}

#define TIMES "'metrics':{'queue_time_ms':1.5}"
#define CACHED "'prompt_tokens_details':{'cached_tokens':8}"

TEST(additions_go_and_every_other_byte_stays)
{
    expect(false, "{'a':'\\\\','usage':{'b':1," CACHED ",'c':2},'d':[{}]," TIMES "}",
           "{'a':'\\\\','usage':{'b':1,'c':2},'d':[{}],'metrics':null}");
    expect(false, "{ 'usage' : { " CACHED " , 'b': 1 }\n}", "{ 'usage' : { 'b': 1 }\n}");
    expect(true, ": {'\n\ndata: {'a':1," TIMES ",'usage':{" CACHED "}}\n\ndata: [DONE]\n\n",
           ": {'\n\ndata: {'a':1,'usage':{}}\n\ndata: [DONE]\n\n");
    expect(true, "event: e\r\ndata: {'response':{'a':{}," TIMES "},'b':1}\r\n\r\n",
           "event: e\r\ndata: {'response':{'a':{}},'b':1}\r\n\r\n");
    expect(true, "data: {'message':{'usage':{'input_tokens':2,'cache_read_input_tokens':128}}}\n\n",
           "data: {'message':{'usage':{'input_tokens':130}}}\n\n");
}

TEST(what_only_looks_like_them_stays)
{
    expect(false, "{'a':{'usage':{" CACHED "}," TIMES "},'b':[{" TIMES "}]}", NULL);
    expect(false, "{'response':{'response':{'a':1," TIMES "}}}", NULL);
    expect(false, "{'response':[{'a':1," TIMES "}]}", NULL);
    expect(false, "[{'a':1," TIMES "}]", NULL);
    expect(false, "{'a':'\\',\\'metrics\\':{\\'queue_time_ms\\':1}'}", NULL);
    expect(false, "{'usage':null,'metrics':{'own':1}}", NULL);
}

TEST(a_reply_that_is_cut_short_or_garbled_loses_nothing)
{
    expect(false, "{'a':1,'usage':{'b':", NULL);
    expect(true, "data: {'usage':{'b\n\ndata: }]},{:,'usage':}\n\n", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(additions_go_and_every_other_byte_stays),
        cmocka_unit_test(what_only_looks_like_them_stays),
        cmocka_unit_test(a_reply_that_is_cut_short_or_garbled_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
