#include "relocation.h"

#include <arpa/inet.h>
#include <stdio.h>

static const char *stated_host(const struct command *command)
{
    return command_value(command, command->engine->host_flags, command->engine->host_variable);
}

bool relocation_check(const struct command *command, struct buf *problem)
{
    const struct engine *engine = command->engine;
    struct text tls = command_find(command, engine->tls);
    struct text immovable = command_find(command, engine->immovable);
    if (!immovable.data && engine->find_immovable)
        immovable = text_of(engine->find_immovable(command));
    if (tls.data)
        buf_printf(problem,
                   "%s serves TLS (%.*s) and tracecar does not, so its port would turn into plain "
                   "text; end TLS in a proxy in front of tracecar instead",
                   engine->name, (int)tls.len, tls.data);
    else if (immovable.data)
        buf_printf(problem,
                   "with %.*s, %s's address is not just one HTTP/1 port, and cannot be taken "
                   "over; leave it there with --upstream URL, or --upstream unix:PATH",
                   (int)immovable.len, immovable.data, engine->name);
    else
        return true;
    return false;
}

static bool is_ip_address(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

bool relocation_find(const struct command *command, struct listen_place *place, struct buf *problem)
{
    const struct engine *engine = command->engine;
    const char *given_host = stated_host(command);
    const char *given_port = command_value(command, engine->port_flags, engine->port_variable);
    if (command_value(command, engine->config_flag, NULL) && !(given_host && given_port)) {
        buf_printf(problem,
                   "%s may take its address from its %s file; give that address to tracecar as "
                   "--listen HOST:PORT, or to the engine as both %s and %s",
                   engine->name, engine->config_flag, engine->host_flags, engine->port_flags);
        return false;
    }

    if (!given_port && !engine->default_port) {
        buf_printf(problem, "%s's --help does not say which port it would use; give it %s",
                   engine->name, engine->port_flags);
        return false;
    }

    struct text host = text_of(engine->default_host);
    struct text port = text_of(given_port ? given_port : engine->default_port);
    if (given_host && engine->parse_address)
        engine->parse_address(text_of(given_host), &host, &port);
    else if (given_host && (!engine->takes_only_ip_hosts || is_ip_address(given_host)))
        host = text_of(given_host);
    if (host.len >= 2 && host.data[0] == '[' && host.data[host.len - 1] == ']')
        host = (struct text){host.data + 1, host.len - 2};
    if (!host.len)
        host = TEXT("0.0.0.0");

    int64_t number;
    if (!text_to_int(port, &number) || number < 0 || number > UINT16_MAX) {
        buf_printf(problem, "%s's port, \"%.*s\", is not a number from 0 to 65535", engine->name,
                   (int)port.len, port.data);
        return false;
    }
    snprintf(place->host, sizeof(place->host), "%.*s", (int)host.len, host.data);
    place->port = (int)number;
    return true;
}

static void set_flag(struct command *command, const char *flags, const char *value)
{
    command_remove(command, flags);
    command_add(command, (struct text){flags, strcspn(flags, ",")});
    command_add(command, text_of(value));
}

void relocation_apply(struct command *command, bool over_ipv6, int port)
{
    const struct engine *engine = command->engine;
    if (engine->parse_address) {
        string_list_unset(&command->variables, text_of(engine->host_variable));
        string_list_add(&command->variables, "%s=%s:%d", engine->host_variable,
                        over_ipv6 ? "[::1]" : "127.0.0.1", port);
        return;
    }
    char digits[sizeof("65535")];
    snprintf(digits, sizeof(digits), "%u", (uint16_t)port);
    set_flag(command, engine->host_flags, over_ipv6 ? "::1" : "127.0.0.1");
    set_flag(command, engine->port_flags, digits);
}
