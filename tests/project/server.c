/* A web server for tests. On 127.0.0.1:$PORT it answers 200 if the path names a file that exists, and else 503. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void) {
    int on = 1, listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(getenv("PORT")))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    signal(SIGPIPE, SIG_IGN);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 16)) {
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
