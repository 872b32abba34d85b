END {
    for (i = 1; i <= count; i++) {
        if (kind[i] != "flag")
            continue
        words = text[i]
        gsub(/\[/, "(", words)
        gsub(/\]/, ")", words)
        gsub(/"/, "", words)
        action = value[i] ~ /^(FILE|DIR)$/ ? "_files" : choices(i) != "" ? "(" choices(i) ")" : " "
        spec = name[i] "[" words "]" (value[i] == "" ? "" : ":" value[i] ":" action)
        specs[command[i]] = specs[command[i]] " \\\n        \"" spec "\""
    }
    print "#compdef tracecar\nlocal dashes=${words[(i)--]}"
    print "if (( dashes < CURRENT && dashes <= $#words )); then"
    print "    shift $dashes words\n    (( CURRENT -= dashes ))\n    _normal"
    for (i = split(commands, each); i > 0; i--) {
        print "elif [[ $words[2] == " each[i] " ]] && (( CURRENT > 2 )); then"
        print "    shift words\n    (( CURRENT-- ))"
        subject = each[i] == "explain" ? " '1:request:(slowest last)'" : ""
        print "    _arguments" subject " '*:log:_files'" specs[each[i]]
    }
    print "else\n    _arguments '1::command:(" commands ")'" specs[""] "\nfi"
}
