/* A compiler's messages are captured, and it colours them only for a terminal. So it is told of the one that will show them. */
#define _GNU_SOURCE
#include <termios.h>
#include <unistd.h>

#include "trace.h"

int isatty(int fd) {
    struct termios settings;
    return (fd == STDERR_FILENO && variable("CUBINET_TERMINAL")) || tcgetattr(fd, &settings) == 0;
}
