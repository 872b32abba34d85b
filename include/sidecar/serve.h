#pragma once

/* Runs the sidecar until it is told to stop, or its engine ends. Returns the exit status. */
int serve_main(int argc, char **argv);
