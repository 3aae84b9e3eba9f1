/* Print what the C library resolves each argument to: the name, and then its addresses. */
#include <netdb.h>
#include <stdio.h>

int main(int count, char **names) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    char address[64];
    for (int n = 1; n < count; n++) {
        printf("%s", names[n]);
        if (getaddrinfo(names[n], NULL, &hints, &found) == 0)
            for (; found; found = found->ai_next) {
                getnameinfo(found->ai_addr, found->ai_addrlen, address, 64, NULL, 0, NI_NUMERICHOST);
                printf(" %s", address);
            }
        printf("\n");
    }
    return 0;
}
