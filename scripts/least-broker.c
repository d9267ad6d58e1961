// The least that any broker costs, for scripts/bench-work. It judges nothing, and lets each call continue.
//
//     least-broker STEPS COMMAND [ARG...]
//
// With 1 step it only answers. With 2 it reads each path first. With 3, Landlock also keeps writes in the current folder.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

// Older headers lack this request. It hands the processor straight from caller to broker and back.
#define SET_FLAGS 0x40082104
#define SYNC_WAKE_UP 1UL
#define READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
// Every right of Landlock ABI 2 but executing.
#define WRITE ((1 << 14) - 2)
#define TRAP(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF)

static int steps;

static long must(long result, const char *what) {
  if (result < 0) err(125, "%s", what);
  return result;
}

static void *serve(void *listener) {
  for (;;) {
    struct seccomp_notif call = {0};
    if (ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    char path[256];
    struct iovec ours = {path, sizeof path}, theirs = {(void *)call.data.args[1], sizeof path};
    if (steps >= 2) process_vm_readv(call.pid, &ours, 1, &theirs, 1, 0);
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(*(int *)listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  return NULL;
}

static void allow(int ruleset, const char *path, int rights) {
  struct landlock_path_beneath_attr rule = {rights, must(open(path, O_PATH | O_CLOEXEC), path)};
  must(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), "add a rule");
}

static void confine(void) {
  struct landlock_ruleset_attr handled = {.handled_access_fs = WRITE};
  int ruleset = must(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), "make a ruleset");
  allow(ruleset, "/", READ);
  allow(ruleset, "/dev", READ | LANDLOCK_ACCESS_FS_WRITE_FILE);
  allow(ruleset, ".", WRITE);
  must(syscall(SYS_landlock_restrict_self, ruleset, 0), "enforce the ruleset");
}

int main(int count, char **arguments) {
  if (count < 3) errx(125, "usage: least-broker STEPS COMMAND [ARG...]");
  steps = atoi(arguments[1]);
  must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "forbid new privileges");
  if (steps >= 3) confine();

  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), TRAP(SYS_openat), TRAP(SYS_mkdirat), TRAP(SYS_unlinkat),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
  int listener = must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program), "install the filter");
  ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
  pthread_t broker;
  if (pthread_create(&broker, NULL, serve, &listener) != 0) errx(125, "start the broker");

  if (must(fork(), "fork") == 0) must(execvp(arguments[2], arguments + 2), arguments[2]);
  int status;
  must(wait(&status), "wait");
  return status != 0;
}
