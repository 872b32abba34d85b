#include "recipe.h"

#include <wordexp.h>

bool recipe_applies(const struct command *command)
{
    const char *recipe_command = command->engine->recipe.command;
    char *const *words = command->words.items;
    return recipe_command &&
           text_is(text_last_word(text_of(recipe_command)), words[command->flags_at - 1]) &&
           command->words.count == command->flags_at + 1 && words[command->flags_at][0] != '-';
}

/* The command's lines as one, without comments or whatever was printed before it. */
static void join_recipe(struct buf *joined, struct text output, const char *recipe_command)
{
    bool has_begun = false;
    while (output.data) {
        struct text line = text_trim(text_split(&output, '\n'));
        bool continues = text_ends_with(line, TEXT("\\"));
        if (text_starts_with(line, TEXT("#")))
            continue;
        has_begun |= text_contains(line, text_of(recipe_command));
        buf_add(joined, (struct text){line.data, line.len - continues});
        buf_putc(joined, ' ');
        if (!has_begun && !continues)
            buf_clear(joined);
    }
}

/* The recipe's words are any variables, the program, its subcommand, and the flags. */
static bool apply_words(struct command *command, char *const *words, size_t count)
{
    size_t at = 0;
    while (at < count && strchr(words[at], '='))
        at++;
    struct text subcommand = text_of(command->engine->recipe.command);
    struct text program = text_split(&subcommand, ' ');
    if (count - at < 3 || !text_is(program, words[at]) || !text_is(subcommand, words[at + 1]))
        return false;
    for (size_t i = 0; i < at; i++) {
        if (!string_list_lookup(&command->variables,
                                (struct text){words[i], strcspn(words[i], "=")}))
            string_list_add(&command->variables, "%s", words[i]);
    }
    string_list_remove(&command->words, command->flags_at);
    string_list_add_all(&command->words, words + at + 2, count - at - 2);
    return true;
}

bool recipe_write_out(struct command *command, struct text output)
{
    struct buf joined = BUF(MIB);
    wordexp_t words;
    join_recipe(&joined, output, command->engine->recipe.command);
    const char *line = buf_string(&joined);
    bool is_applied = false;
    if (line && wordexp(line, &words, WRDE_NOCMD) == 0) {
        is_applied = apply_words(command, words.we_wordv, words.we_wordc);
        wordfree(&words);
    }
    buf_fini(&joined);
    return is_applied;
}
