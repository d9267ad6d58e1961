"""Makes file calls with unusual arguments and prints each result, to be compared with an unconfined run."""

import errno
import fcntl
import os
import resource
import signal
import stat
import threading


def show(name, call):
    try:
        result = call()
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(name, result)


def opened(path, flags, mode=0o666):
    file = os.open(path, flags, mode)
    facts = oct(os.fstat(file).st_mode), os.fstat(file).st_size, fcntl.fcntl(file, fcntl.F_GETFL) & ~os.O_NOFOLLOW
    os.close(file)
    return facts


def nameless():
    file = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666)
    os.write(file, b"abc")
    os.link(f"/proc/self/fd/{file}", "named", src_dir_fd=file, follow_symlinks=True)
    return opened("named", os.O_RDONLY)


def through_fifo():
    os.mkfifo("fifo")
    writer = threading.Thread(target=lambda: os.write(os.open("fifo", os.O_WRONLY), b"x"))
    writer.start()
    return os.read(os.open("fifo", os.O_RDONLY), 1), writer.join()


def interrupted():
    def give_up(*_):
        raise OSError(errno.ETIMEDOUT, "")

    os.mkfifo("silent")
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    os.open("silent", os.O_WRONLY)


def without_descriptors(path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    show("too many", lambda: opened(path, CREATE | os.O_EXCL))
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    return os.path.exists(path)


CREATE = os.O_CREAT | os.O_WRONLY
for umask in (0o022, 0o077):
    os.umask(umask)
    show("create", lambda: opened(f"file{umask}", CREATE | os.O_APPEND | os.O_NONBLOCK))
    show("mkdir", lambda: (os.mkdir(f"folder{umask}/"), oct(os.stat(f"folder{umask}").st_mode)))
os.rename("file18", "file")
os.rename("folder18", "folder")
os.symlink("target", "dangling")
os.symlink("loop", "loop")
os.symlink("..", "folder/up")
for path in (
    "file",
    "file/",
    "file/x",
    "folder",
    "folder/.",
    "dangling",
    "loop",
    "no/x",
    "no/../y",
    "folder/../z",
    "new/",
    "",
    "x" * 300,
    "folder/up/b",
):
    for flags in (os.O_RDONLY, os.O_WRONLY, os.O_DIRECTORY, os.O_NOFOLLOW, CREATE | os.O_EXCL, CREATE, os.O_TRUNC):
        show(f"open {path[:20]} {flags}", lambda: opened(path, flags))
    for call in (
        os.mkdir,
        os.rmdir,
        lambda at: os.symlink("a", at),
        lambda at: os.truncate(at, 3),
        lambda at: os.link(at, "l"),
    ):
        show(f"{call.__name__} {path[:20]}", lambda: call(path))
show("mkdir outside", lambda: os.mkdir("/usr"))
show("unlink outside", lambda: os.unlink("/usr/no-such-file"))
show("read-only mode", lambda: opened("locked", CREATE, 0o400))
show("nameless", nameless)
show("fifo", through_fifo)
show("interrupted", interrupted)
show("left behind", lambda: [without_descriptors(path) for path in ("none", "folder/up/none")])
show("chmod", lambda: (os.chmod("file", 0o751), stat.filemode(os.stat("file").st_mode)))
show("chown", lambda: os.chown("file", -1, os.getgid()))
show("times", lambda: (os.utime("file", ns=(1, 2)), os.stat("file").st_mtime_ns))
show("link times", lambda: (os.utime("loop", (3, 4), follow_symlinks=False), os.lstat("loop").st_mtime))
show("open times", lambda: (os.utime(os.open("file", os.O_RDONLY), (5, 6)), os.stat("file").st_mtime))
show(
    "attribute",
    lambda: (os.setxattr("file", "user.a", b"b"), os.getxattr("file", "user.a"), os.removexattr("file", "user.a")),
)
show("rename into itself", lambda: os.rename("folder", "folder/inner"))
show("rename over folder", lambda: os.rename("file", "folder"))
show("memory file", lambda: opened(f"/proc/self/fd/{os.memfd_create('a')}", os.O_RDWR))
print(sorted(os.listdir(".")))
