// Plants a cause for a tool to find: causes MODE [COUNT], where MODE is one of
// lock heap queue heavy map nagle nodelay lossy slow slow6 refused spin brief
#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

struct cache {
    long hits;
    pthread_mutex_t lock;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static pthread_mutex_t *wanted = &cache.lock;
static long count;
static sem_t is_held, is_done;

// Holds the lock for 20 ms from when the other thread has come to wait for it.
NOINLINE static void compact(void)
{
    pthread_mutex_lock(wanted);
    sem_post(&is_held);
    while (__atomic_load_n(&wanted->__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(1000);
    usleep(20000);
    pthread_mutex_unlock(wanted);
}

static void *background(void *unused)
{
    prctl(PR_SET_NAME, "janitor");
    for (long i = 0; i < count; i++) {
        compact();
        sem_wait(&is_done);
    }
    return unused;
}

NOINLINE static void look_up(void)
{
    pthread_mutex_lock(wanted);
    cache.hits++;
    pthread_mutex_unlock(wanted);
}

NOINLINE static void make_cache(void)
{
    wanted = &((struct cache *)calloc(1, sizeof(cache)))->lock;
}

static void wait_for_holder(void)
{
    pthread_t thread;
    sem_init(&is_held, 0, 0);
    sem_init(&is_done, 0, 0);
    pthread_create(&thread, NULL, background, NULL);
    for (long i = 0; i < count; i++) {
        sem_wait(&is_held);
        look_up();
        sem_post(&is_done);
    }
    pthread_join(thread, NULL);
}

static void *queue_up(void *unused)
{
    sem_post(&is_done);
    look_up();
    return unused;
}

// Four threads wait out one hold of `count` milliseconds, and then wake each other.
NOINLINE static void hold_up_queue(void)
{
    pthread_t threads[4];
    sem_init(&is_done, 0, 0);
    pthread_mutex_lock(wanted);
    for (int i = 0; i < 4; i++) {
        pthread_create(&threads[i], NULL, queue_up, NULL);
        sem_wait(&is_done);
    }
    usleep(count * 1000);
    pthread_mutex_unlock(wanted);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void work(int turns)
{
    for (volatile int i = 0; i < turns; i++) {
    }
}

static void *contend(void *unused)
{
    for (long i = 0; i < count; i++) {
        pthread_mutex_lock(&cache.lock);
        work(400);
        pthread_mutex_unlock(&cache.lock);
        work(800);
    }
    return unused;
}

// Each call takes the lock of the address space for writing.
static void *remap(void *unused)
{
    const size_t size = 1 << 20;
    for (long i = 0; i < count; i++)
        munmap(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                    -1, 0),
               size);
    return unused;
}

static void in_four_threads(void *(*body)(void *))
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, body, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

// Over loopback, a client writes each request of 30 bytes in two parts, and gets 7 bytes back.
static int converse(int no_delay)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    char bytes[30] = {0};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size))
        return 1;
    if (fork() == 0) {
        prctl(PR_SET_NAME, "server");
        int peer = accept(listener, NULL, NULL);
        while (recv(peer, bytes, 30, MSG_WAITALL) == 30 && write(peer, bytes, 7) == 7) {
        }
        _exit(0);
    }
    int peer = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof(no_delay));
    if (connect(peer, (void *)&address, size))
        return 1;
    for (long i = 0; i < count; i++) {
        if (write(peer, bytes, 10) != 10 || write(peer, bytes, 20) != 20 ||
            read(peer, bytes, 7) != 7)
            return 1;
    }
    close(peer);
    return wait(NULL) < 0;
}

// Connects two sockets over loopback: the client and the server.
static int connect_pair(int family, int ends[2])
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    void *address = family == AF_INET ? (void *)&v4 : &v6;
    socklen_t size = family == AF_INET ? sizeof(v4) : sizeof(v6);
    int listener = socket(family, SOCK_STREAM, 0);
    ends[0] = socket(family, SOCK_STREAM, 0);
    return bind(listener, address, size) || listen(listener, 1) ||
           getsockname(listener, address, &size) || connect(ends[0], address, size) ||
           (ends[1] = accept(listener, NULL, NULL)) < 0;
}

static unsigned retransmits_of(int client)
{
    struct tcp_info info = {0};
    getsockopt(client, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return info.tcpi_total_retrans;
}

// The server takes 30 ms for each request of 4 bytes, or drops it until it has been sent again.
static int reply_late(int family, int is_lossy)
{
    struct sock_fprog drop = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0)};
    int ends[2];
    char bytes[4] = {0};
    if (connect_pair(family, ends))
        return 1;
    for (long i = 0; i < count; i++) {
        unsigned before = retransmits_of(ends[0]);
        if ((is_lossy && setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_FILTER, &drop, sizeof(drop))) ||
            write(ends[0], bytes, 4) != 4)
            return 1;
        do
            usleep(30000);
        while (is_lossy && retransmits_of(ends[0]) == before);
        setsockopt(ends[1], SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int));
        if (read(ends[1], bytes, 4) != 4 || write(ends[1], bytes, 2) != 2 ||
            read(ends[0], bytes, 2) != 2)
            return 1;
    }
    return close(ends[0]) || close(ends[1]);
}

// Connects to a port of its own that does not listen.
static int be_refused(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int deaf = socket(AF_INET, SOCK_STREAM, 0);
    return bind(deaf, (void *)&address, size) || getsockname(deaf, (void *)&address, &size) ||
           connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, size) == 0;
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Runs for `count` microseconds. Asking for its CPU time would make the kernel count it.
static void run_briefly(void)
{
    for (long last = now_us(), left = count; left > 0;) {
        long now = now_us();
        left -= now - last < 50 ? now - last : 0;
        last = now;
    }
}

// Uses `count` milliseconds of CPU time.
static void spin(void)
{
    for (struct timespec used = {0}; used.tv_sec * 1000 + used.tv_nsec / 1000000 < count;
         work(10000))
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "lock";
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 5;
    if (strcmp(mode, "heap") == 0)
        make_cache();
    if (strcmp(mode, "lock") == 0 || strcmp(mode, "heap") == 0)
        wait_for_holder();
    else if (strcmp(mode, "queue") == 0)
        hold_up_queue();
    else if (strcmp(mode, "brief") == 0)
        run_briefly();
    else if (strcmp(mode, "refused") == 0)
        return be_refused();
    else if (strcmp(mode, "heavy") == 0)
        in_four_threads(contend);
    else if (strcmp(mode, "map") == 0)
        in_four_threads(remap);
    else if (strcmp(mode, "spin") == 0)
        spin();
    else if (strcmp(mode, "lossy") == 0 || strncmp(mode, "slow", 4) == 0)
        return reply_late(strcmp(mode, "slow6") == 0 ? AF_INET6 : AF_INET, mode[0] == 'l');
    else
        return converse(strcmp(mode, "nodelay") == 0);
    return 0;
}
