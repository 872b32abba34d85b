END {
    for (i = 1; i <= count; i++) {
        if (kind[i] == "flag")
            flags[command[i]] = flags[command[i]] " " name[i]
        if (choices(i) != "")
            lists = lists "    " name[i] ") words='" choices(i) "' ;;\n"
        else if (value[i] != "" && value[i] != "FILE" && value[i] != "DIR")
            free_form = free_form "|" name[i]
    }
    print "_tracecar() {"
    print "    local i\n    for ((i = 1; i < COMP_CWORD; i++)); do"
    print "        [[ ${COMP_WORDS[i]} == -- ]] || continue"
    print "        declare -F _command_offset >/dev/null && _command_offset $((i + 1))"
    print "        return 0\n    done"
    print "    local words='" flags[""] "'"
    print "    [[ $COMP_CWORD == 1 ]] && words+=' " commands "'"
    for (i = split(commands, each); i > 0; i--)
        print "    [[ $COMP_CWORD != 1 && ${COMP_WORDS[1]} == " each[i] " ]] && words='" flags[each[i]] "'"
    print "    case $3 in"
    print lists "    " substr(free_form, 2) ") compopt +o default; return ;;"
    print "    explain) [[ $2 == -* ]] || words='slowest last' ;;"
    print "    *) [[ $2 == -* || $COMP_CWORD == 1 ]] || return 0 ;;"
    print "    esac"
    print "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")"
    print "}\ncomplete -o default -F _tracecar tracecar"
}
