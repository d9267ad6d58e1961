// Makes calls that must happen exactly once, on many threads, while signals rain on them.
// It uses package syscall, since os would hide an EINTR by trying again.
package main

import (
	"runtime"
	"sync"
	"syscall"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func value[T any](result T, err error) T {
	must(err)
	return result
}

func work(folder string) {
	var status syscall.Stat_t
	must(syscall.Mkdir(folder, 0o700))
	must(syscall.Close(value(syscall.Open(folder+"/a", syscall.O_CREAT|syscall.O_EXCL|syscall.O_WRONLY, 0o600))))
	must(syscall.Rename(folder+"/a", folder+"/b"))
	must(syscall.Chmod(folder+"/b", 0o400))
	must(syscall.Stat(folder+"/b", &status))
	server := value(syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	client := value(syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	must(syscall.Bind(server, &syscall.SockaddrUnix{Name: folder + "/socket"}))
	must(syscall.Listen(server, 1))
	must(syscall.Connect(client, &syscall.SockaddrUnix{Name: folder + "/socket"}))
	must(syscall.Close(client))
	must(syscall.Close(server))
	must(syscall.Unlink(folder + "/socket"))
	must(syscall.Unlink(folder + "/b"))
	must(syscall.Rmdir(folder))
}

func main() {
	var workers sync.WaitGroup
	for _, folder := range "abcd" {
		workers.Add(1)
		go func(folder string) {
			runtime.LockOSThread()
			go func(thread int) {
				for {
					// Go preempts its threads with this signal.
					syscall.Tgkill(syscall.Getpid(), thread, syscall.SIGURG)
					syscall.Nanosleep(&syscall.Timespec{Nsec: 50_000}, nil)
				}
			}(syscall.Gettid())
			for round := 0; round < 30; round++ {
				work(folder)
			}
			workers.Done()
		}(string(folder))
	}
	workers.Wait()
	syscall.Write(1, []byte("done\n"))
}
