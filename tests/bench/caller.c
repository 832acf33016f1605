/* The caller of the bare daemon: caller SOCKET ORDER sends one byte, and prints the reply up to a NUL. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **words) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int daemon = socket(AF_UNIX, SOCK_STREAM, 0);
    char reply[64];
    ssize_t length;
    if (count != 3) return 2;
    strncpy(address.sun_path, words[1], sizeof address.sun_path - 1);
    if (connect(daemon, (struct sockaddr *)&address, sizeof address) || write(daemon, words[2], 1) != 1) return 1;
    while ((length = read(daemon, reply, sizeof reply)) > 0) {
        if (reply[length - 1] == 0) return 0;
        if (write(1, reply, length) != length) break;
    }
    return 1;
}
