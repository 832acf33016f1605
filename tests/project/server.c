/* A web server for tests. On $PORT of 127.0.0.1, or with an argument of ::1, it answers 200 if the path names a file that exists, and else 503. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    int on = 1, listener = socket(argc > 1 ? AF_INET6 : AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(getenv("PORT")))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = address.sin_port, .sin6_addr = in6addr_loopback};
    signal(SIGPIPE, SIG_IGN);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    int failed = argc > 1 ? bind(listener, (struct sockaddr *)&v6, sizeof v6)
                          : bind(listener, (struct sockaddr *)&address, sizeof address);
    if (failed || listen(listener, 16)) {
        perror("server");
        return 1;
    }
    for (;;) {
        char request[4096] = "", path[256] = "";
        int client = accept(listener, NULL, NULL);
        if (read(client, request, sizeof request - 1) > 0 && sscanf(request, "GET /%255s", path) == 1) {
            int status = access(path, F_OK) ? 503 : 200;
            dprintf(STDOUT_FILENO, "%d %s\n", status, path);
            dprintf(client, "HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", status);
        }
        close(client);
    }
}
