# Reads the help into `count` entries. kind[i] is flag, heading, literal, text or gap;
# command[i] is "" or one of `commands`; a flag also has name[i], value[i] and spelling[i].
function add(what, words) {
    kind[++count] = what
    text[count] = words
    command[count] = current
}

# The words that a time can be, or those of a flag whose help is a list, as in "model or route".
function choices(i,    words) {
    words = text[i]
    gsub(/,| or/, "", words)
    if (value[i] == "T")
        return "today yesterday" (name[i] == "--split-at" ? " restart" : "")
    return value[i] == "WHAT" ? words : ""
}

/^%/ {
    current = substr($0, 2)
    commands = commands (commands == "" ? "" : " ") current
    add("heading", "The " current " command")
    next
}
/^  --/ {
    spelt = $1 ($2 ~ /^[A-Z]+$/ ? " " $2 : "")
    words = substr($0, 3 + length(spelt))
    sub(/^ +/, "", words)
    add("flag", words)
    spelling[count] = spelt
    value[count] = spelt == $1 ? "" : $2
    name[count] = $1
    sub(/\[.*/, "", name[count])
    next
}
/^   / && kind[count] == "flag" { sub(/^ +/, ""); text[count] = text[count] " " $0; next }
/^(Usage:| )/ { sub(/^(Usage:)? +/, ""); add("literal", $0); next }
/^[A-Z][^.]*:$/ { sub(/:$/, ""); add("heading", $0); next }
{ add($0 == "" ? "gap" : "text", $0) }
