#include "opened_sockets.h"

#include <sys/stat.h>

struct socket_identity {
    int fd;
    dev_t device;
    ino_t inode;
};

bool opened_sockets_add(struct opened_sockets *opened, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    struct socket_identity identity = {fd, status.st_dev, status.st_ino};
    opened->identities.max_bytes = MIB; /* more addresses than a name can have */
    buf_add(&opened->identities, (struct text){(const char *)&identity, sizeof(identity)});
    return !opened->identities.error;
}

static bool is_still_open(const struct socket_identity *identity)
{
    struct stat status;
    return fstat(identity->fd, &status) == 0 && status.st_dev == identity->device &&
           status.st_ino == identity->inode;
}

int opened_sockets_take_open(struct opened_sockets *opened)
{
    const struct socket_identity *identities = (const void *)opened->identities.data;
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < opened->identities.len / sizeof(*identities); i++) {
        if (is_still_open(&identities[i]))
            fd = identities[i].fd;
    }
    opened_sockets_fini(opened);
    return fd;
}

void opened_sockets_fini(struct opened_sockets *opened)
{
    buf_fini(&opened->identities);
}
