#include "observe/prompt.h"
#include "unit.h"

static void assert_parts(const char *body, const char *expected)
{
    struct prompt_part sections[PROMPT_SECTION_COUNT];
    struct buf found = BUF(KIB);
    prompt_open(sections, text_of(body));
    for (struct prompt_part *part = sections; part < sections + PROMPT_SECTION_COUNT; part++) {
        while (prompt_next_part(part)) {
            buf_printf(&found, part->index == UNKNOWN ? "%s" : "%s[%d]", part->key,
                       (int)part->index);
            buf_printf(&found, "=%.*s ", (int)part->value.len, part->value.data);
        }
    }
    assert_text(buf_text(&found), expected);
    buf_fini(&found);
}

TEST(parts_come_in_the_engines_order_with_their_paths)
{
    assert_parts("{\"messages\":[1,2],\"system\":[3,4],\"tools\":[5],\"model\":\"m\",\"text\":[6]}",
                 "model=\"m\" tools[0]=5 system=[3,4] messages[0]=1 messages[1]=2 ");
    assert_parts("{\"input\":\"q\",\"system\":null,\"instructions\":\"s\"}",
                 "instructions=\"s\" input=\"q\" ");
    assert_parts("{\"prompt\":\"cut", "");
}

TEST(string_and_lone_text_part_are_the_same_piece)
{
    static const char *const messages[] = {
        "\"q\"",
        "{\"role\":\"user\",\"content\":\"q\"}",
        "{\"role\":\"user\",\"content\":[\"\",{\"text\":\"q\",\"cache_control\":{}}]}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(messages); i++) {
        struct prompt_piece_cursor pieces = prompt_message(text_of(messages[i]));
        struct prompt_piece piece;
        assert_text(pieces.role, "\"user\"");
        assert_true(prompt_next_piece(&pieces, &piece));
        assert_int_equal(piece.kind, PIECE_TEXT);
        assert_text(piece.value, "\"q\"");
        assert_false(prompt_next_piece(&pieces, &piece));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_come_in_the_engines_order_with_their_paths),
        cmocka_unit_test(string_and_lone_text_part_are_the_same_piece),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
