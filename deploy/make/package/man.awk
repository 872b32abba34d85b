function roff(words) {
    gsub(/-/, "\\-", words)
    return "\\&" words
}

END {
    print ".TH TRACECAR 1 \"\" \"" version "\"\n.nh\n.ad l"
    print ".SH NAME\ntracecar \\- tracing proxy for LLM inference engines\n.SH SYNOPSIS"
    for (i = 1; i <= count; i++) {
        if (kind[i] == "flag")
            print ".TP\n\\fB" roff(spelling[i]) "\\fR\n" roff(text[i])
        else if (kind[i] == "heading")
            print ".SH \"" toupper(text[i]) "\""
        else if (kind[i] == "literal")
            print roff(text[i]) "\n.br"
        else if (kind[i] == "text")
            print roff(text[i])
        else if (kind[i + 1] != "heading")
            print (described++ ? ".PP" : ".SH DESCRIPTION")
    }
    print ".SH FILES\n.TP\n$XDG_STATE_HOME/tracecar, or ~/.local/state/tracecar"
    print "The default history: a folder for each engine and port."
    print ".SH ENVIRONMENT\n.TP\nTRACECAR_ADMIN_TOKEN\nWhat the commands send to a sidecar's URL."
    print ".TP\nNO_COLOR\nTurns colour off."
    print ".SH SIGNALS\nSIGTERM and SIGINT start the drain; a second one exits at once."
    print "SIGHUP reopens the request log."
    print ".SH \"EXIT STATUS\"\n0 done, 1 failed while running, 2 wrong usage or configuration."
    print "If an engine that tracecar runs exits first, its status; 127 if it is not found."
}
