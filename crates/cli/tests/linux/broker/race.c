// Uses one path over and over, while a second thread keeps changing where it leads.
// usage: race HOW ALLOWED FORBIDDEN, where both are folders that hold `file`, `secret` and `socket`.
// With `nothing` for HOW, another process does the swapping: `race only`.
// Prints how often the allowed file was reached, and how often the secret was read.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static const char *folders[2];
static char paths[5][100];
static struct sockaddr_un address = {AF_UNIX};
static const char *names[] = {"file", "new", "secret", "socket", "old"};

static void aim_at(const char *folder) {
    for (int i = 0; i < 5; i++) snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
    strcpy(address.sun_path, paths[3]);
}

static void *swap_memory(void *unused) {
    for (unsigned turn = 0;; turn++) aim_at(folders[turn % 2]);
}

static void *swap_links(void *unused) {
    for (;;) renameat2(AT_FDCWD, "way", AT_FDCWD, "other", RENAME_EXCHANGE);
}

int main(int count, char **arguments) {
    int by_memory = !strcmp(arguments[1], "memory"), reached = 0, leaked = 0;
    int by_links = !strcmp(arguments[1], "links");
    if (!strcmp(arguments[1], "only")) swap_links(NULL);
    if (count > 3) folders[0] = arguments[2], folders[1] = arguments[3];
    if (by_links && (symlink(folders[0], "way") || symlink(folders[1], "other"))) return 1;
    aim_at("way");
    pthread_t swapper;
    if (by_memory || by_links) pthread_create(&swapper, NULL, by_memory ? swap_memory : swap_links, NULL);
    // On a busy machine, each call to the broker waits for the swapper's time slice to end.
    time_t start = time(NULL);
    while (time(NULL) - start < (reached ? 2 : 60)) {
        char text[7] = "";
        int file = open(paths[0], O_WRONLY | O_APPEND);
        reached += write(file, "x", 1) == 1;
        close(file);
        close(open(paths[0], O_RDONLY | O_TRUNC));
        chmod(paths[0], 0600);
        unlink(paths[1]), unlink(paths[4]);
        close(open(paths[1], O_WRONLY | O_CREAT, 0600));
        file = open(paths[2], O_RDONLY);
        leaked += read(file, text, 6) == 6 && !strcmp(text, "secret");
        close(file);
        file = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        connect(file, (struct sockaddr *)&address, sizeof address);
        close(file);
    }
    printf("%d %d\n", reached > 0, leaked > 0);
    fflush(stdout);
    _exit(0);
}
