/* The program's commands. Each returns its exit status. */
#pragma once

int compare_main(int argc, char **argv);
int summary_main(int argc, char **argv);
int report_main(int argc, char **argv);
int status_main(int argc, char **argv);
int explain_main(int argc, char **argv);
int view_main(int argc, char **argv);
