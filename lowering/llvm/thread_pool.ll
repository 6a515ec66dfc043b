; The thread pool, which is appended to every module. PAUSE is replaced by the target's spin hint.
; WORD is replaced by the integer as wide as a pointer, which size_t and pthread_t are.
;
; A launch gives each thread an equal share of the range. A thread takes chunks from its own share
; and then from the others', so data tends to stay with one core, yet a slow or sleeping thread
; delays nobody. The launching thread works too, as thread 0.
;
; `epoch` is odd while a job is open. A worker counts itself `inside` and then checks that the same
; job is still open; the launcher closes the job and then waits until nobody is inside. So the job
; never changes under a worker, and the launcher never waits for one that has not started.
;
; A pool serves one caller at a time. pthread objects are opaque, and get 128 bytes each.

%pool = type {
  i64, [15 x i64],    ;  0 epoch, alone on its cache lines
  i64, [15 x i64],    ;  2 inside
  ptr, ptr, i64,      ;  4 task, 5 its captured values, 6 chunk
  i64, ptr,           ;  7 threads, 8 their records
  i64, i64, i32,      ;  9 sleepers, 10 stopping, 11 the process that the workers run in
  [16 x i64],         ; 12 mutex
  [16 x i64],         ; 13 condition
  i32, ptr            ; 14 the run's status, 15 observer
}
%thread = type {
  i64, i64,           ; 0 next, 1 end of its share
  ptr, i64, ptr,      ; 2 pool, 3 number, 4 scratch
  WORD, i64,          ; 5 pthread_t, 6 started
  [9 x i64]
}

declare ptr @calloc(WORD, WORD)
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(WORD, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_destroy(ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_destroy(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

; Thread k gets the scratch memory at scratch + k * scratch_bytes. Returns null if out of memory.
define ptr @stepwell_pool_create(i64 %threads, ptr %scratch, i64 %scratch_bytes) {
entry:
  %pool_bytes = ptrtoint ptr getelementptr (%pool, ptr null, i64 1) to WORD
  %records_end = getelementptr %thread, ptr null, i64 %threads
  %record_bytes = ptrtoint ptr %records_end to WORD
  %bytes = add WORD %pool_bytes, %record_bytes
  %p = call ptr @calloc(WORD 1, WORD %bytes)
  %failed = icmp eq ptr %p, null
  br i1 %failed, label %done, label %fill
fill:
  %records = getelementptr %pool, ptr %p, i64 1
  %threads.at = getelementptr %pool, ptr %p, i64 0, i32 7
  store i64 %threads, ptr %threads.at
  %records.at = getelementptr %pool, ptr %p, i64 0, i32 8
  store ptr %records, ptr %records.at
  br label %each
each:
  %k = phi i64 [0, %fill], [%k.next, %each]
  %pool.at = getelementptr %thread, ptr %records, i64 %k, i32 2
  store ptr %p, ptr %pool.at
  %number.at = getelementptr %thread, ptr %records, i64 %k, i32 3
  store i64 %k, ptr %number.at
  %offset = mul i64 %k, %scratch_bytes
  %own = getelementptr i8, ptr %scratch, i64 %offset
  %scratch.at = getelementptr %thread, ptr %records, i64 %k, i32 4
  store ptr %own, ptr %scratch.at
  %k.next = add i64 %k, 1
  %more = icmp slt i64 %k.next, %threads
  br i1 %more, label %each, label %done
done:
  ret ptr %p
}

; Start the workers, at the first run and again at the first in a forked child, which has none.
; If one cannot be started, the others take its share.
define internal void @stepwell_pool_start(ptr %p) noinline {
entry:
  %pid = call i32 @getpid()
  %pid.at = getelementptr %pool, ptr %p, i64 0, i32 11
  %known = load i32, ptr %pid.at
  %running = icmp eq i32 %pid, %known
  br i1 %running, label %done, label %reset
reset:
  store i32 %pid, ptr %pid.at
  store i64 0, ptr %p
  %inside.at = getelementptr %pool, ptr %p, i64 0, i32 2
  store i64 0, ptr %inside.at
  %sleepers.at = getelementptr %pool, ptr %p, i64 0, i32 9
  store i64 0, ptr %sleepers.at
  %mutex = getelementptr %pool, ptr %p, i64 0, i32 12
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  %condition = getelementptr %pool, ptr %p, i64 0, i32 13
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  br label %next
next:
  %previous = phi i64 [0, %reset], [%k, %spawn]
  %k = add i64 %previous, 1
  %thread = call ptr @stepwell_pool_thread(ptr %p, i64 %k)
  %none = icmp eq ptr %thread, null
  br i1 %none, label %done, label %spawn
spawn:
  %handle.at = getelementptr %thread, ptr %thread, i64 0, i32 5
  %status = call i32 @pthread_create(ptr %handle.at, ptr null, ptr @stepwell_pool_worker, ptr %thread)
  %ok = icmp eq i32 %status, 0
  %started = zext i1 %ok to i64
  %started.at = getelementptr %thread, ptr %thread, i64 0, i32 6
  store i64 %started, ptr %started.at
  br label %next
done:
  ret void
}

; Joins the workers, so that the module can be unloaded afterwards.
define void @stepwell_pool_destroy(ptr %p) {
entry:
  %pid = call i32 @getpid()
  %pid.at = getelementptr %pool, ptr %p, i64 0, i32 11
  %known = load i32, ptr %pid.at
  %running = icmp eq i32 %pid, %known
  br i1 %running, label %stop, label %done
stop:
  %stopping.at = getelementptr %pool, ptr %p, i64 0, i32 10
  store atomic i64 1, ptr %stopping.at seq_cst, align 8
  atomicrmw add ptr %p, i64 2 seq_cst
  call void @stepwell_pool_wake(ptr %p)
  br label %next
next:
  %previous = phi i64 [0, %stop], [%k, %check], [%k, %join]
  %k = add i64 %previous, 1
  %thread = call ptr @stepwell_pool_thread(ptr %p, i64 %k)
  %none = icmp eq ptr %thread, null
  br i1 %none, label %joined, label %check
check:
  %started.at = getelementptr %thread, ptr %thread, i64 0, i32 6
  %started = load i64, ptr %started.at
  %absent = icmp eq i64 %started, 0
  br i1 %absent, label %next, label %join
join:
  %handle.at = getelementptr %thread, ptr %thread, i64 0, i32 5
  %handle = load WORD, ptr %handle.at
  call i32 @pthread_join(WORD %handle, ptr null)
  br label %next
joined:
  %mutex = getelementptr %pool, ptr %p, i64 0, i32 12
  call i32 @pthread_mutex_destroy(ptr %mutex)
  %condition = getelementptr %pool, ptr %p, i64 0, i32 13
  call i32 @pthread_cond_destroy(ptr %condition)
  br label %done
done:
  call void @free(ptr %p)
  ret void
}

; Run task(begin, end, scratch, captured, pool) over the whole range, and return when it is done.
define internal void @stepwell_pool_launch(ptr %p, ptr %task, ptr %captured, i64 %begin, i64 %end) noinline {
entry:
  %threads.at = getelementptr %pool, ptr %p, i64 0, i32 7
  %threads = load i64, ptr %threads.at
  %self = call ptr @stepwell_pool_thread(ptr %p, i64 0)
  %count = sub i64 %end, %begin
  %alone = icmp eq i64 %threads, 1
  %single = icmp sle i64 %count, 1
  %serial = or i1 %alone, %single
  br i1 %serial, label %directly, label %describe
directly:
  %scratch.at = getelementptr %thread, ptr %self, i64 0, i32 4
  %scratch = load ptr, ptr %scratch.at
  call void %task(i64 %begin, i64 %end, ptr %scratch, ptr %captured, ptr %p)
  ret void
describe:
  %task.at = getelementptr %pool, ptr %p, i64 0, i32 4
  store ptr %task, ptr %task.at
  %captured.at = getelementptr %pool, ptr %p, i64 0, i32 5
  store ptr %captured, ptr %captured.at
  %chunks = mul i64 %threads, 32
  %rounded_down = udiv i64 %count, %chunks
  %chunk = add i64 %rounded_down, 1
  %chunk.at = getelementptr %pool, ptr %p, i64 0, i32 6
  store i64 %chunk, ptr %chunk.at
  br label %share
share:
  %k = phi i64 [0, %describe], [%k.next, %share]
  %from = phi i64 [%begin, %describe], [%to, %share]
  %k.next = add i64 %k, 1
  %scaled = mul i64 %count, %k.next
  %so_far = udiv i64 %scaled, %threads
  %to = add i64 %begin, %so_far
  %next.at = getelementptr %thread, ptr %self, i64 %k, i32 0
  store i64 %from, ptr %next.at
  %end.at = getelementptr %thread, ptr %self, i64 %k, i32 1
  store i64 %to, ptr %end.at
  %more = icmp slt i64 %k.next, %threads
  br i1 %more, label %share, label %open
open:
  atomicrmw add ptr %p, i64 1 seq_cst
  call void @stepwell_pool_wake(ptr %p)
  call void @stepwell_pool_work(ptr %p, ptr %self)
  atomicrmw add ptr %p, i64 1 seq_cst
  %inside.at = getelementptr %pool, ptr %p, i64 0, i32 2
  br label %wait
wait:
  %spins = phi i64 [0, %open], [%spins.next, %spin], [0, %yield]
  %inside = load atomic i64, ptr %inside.at seq_cst, align 8
  %empty = icmp eq i64 %inside, 0
  br i1 %empty, label %done, label %spin
spin:
  PAUSE
  %spins.next = add i64 %spins, 1
  %patient = icmp slt i64 %spins.next, 2000
  br i1 %patient, label %wait, label %yield
yield:                ; the worker may be waiting for this very core
  call i32 @sched_yield()
  br label %wait
done:
  ret void
}

; Fail the run with this status, unless it has failed already.
define internal void @stepwell_pool_fail(ptr %p, i32 %status) cold noinline {
  %status.at = getelementptr %pool, ptr %p, i64 0, i32 14
  cmpxchg ptr %status.at, i32 0, i32 %status monotonic monotonic
  ret void
}

; The status of the run so far.
define internal i32 @stepwell_pool_status(ptr %p) {
  %status.at = getelementptr %pool, ptr %p, i64 0, i32 14
  %status = load atomic i32, ptr %status.at monotonic, align 4
  ret i32 %status
}

; The status of the run that has just ended; 0 if it succeeded.
define internal i32 @stepwell_pool_finish(ptr %p) {
  %status.at = getelementptr %pool, ptr %p, i64 0, i32 14
  %status = load i32, ptr %status.at
  store i32 0, ptr %status.at
  ret i32 %status
}

; From now on, call observer(2 * k, arguments) before the entry's kth call to a kernel, and
; observer(2 * k + 1, arguments) after it. Null stops that.
define void @stepwell_pool_observe(ptr %p, ptr %observer) {
  %observer.at = getelementptr %pool, ptr %p, i64 0, i32 15
  store ptr %observer, ptr %observer.at
  ret void
}

define internal void @stepwell_pool_notify(ptr %p, i64 %event, ptr %arguments) noinline {
entry:
  %observer.at = getelementptr %pool, ptr %p, i64 0, i32 15
  %observer = load ptr, ptr %observer.at
  %none = icmp eq ptr %observer, null
  br i1 %none, label %done, label %notify
notify:
  call void %observer(i64 %event, ptr %arguments)
  br label %done
done:
  ret void
}

; Thread k's record, or null past the last.
define internal ptr @stepwell_pool_thread(ptr %p, i64 %k) {
  %threads.at = getelementptr %pool, ptr %p, i64 0, i32 7
  %threads = load i64, ptr %threads.at
  %records.at = getelementptr %pool, ptr %p, i64 0, i32 8
  %records = load ptr, ptr %records.at
  %record = getelementptr %thread, ptr %records, i64 %k
  %exists = icmp slt i64 %k, %threads
  %result = select i1 %exists, ptr %record, ptr null
  ret ptr %result
}

define internal void @stepwell_pool_wake(ptr %p) {
entry:
  %sleepers.at = getelementptr %pool, ptr %p, i64 0, i32 9
  %sleepers = load atomic i64, ptr %sleepers.at seq_cst, align 8
  %none = icmp eq i64 %sleepers, 0
  br i1 %none, label %done, label %wake
wake:
  %mutex = getelementptr %pool, ptr %p, i64 0, i32 12
  %condition = getelementptr %pool, ptr %p, i64 0, i32 13
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %done
done:
  ret void
}

; Take chunks until every share is used up, starting with this thread's own.
define internal void @stepwell_pool_work(ptr %p, ptr %self) noinline {
entry:
  %task.at = getelementptr %pool, ptr %p, i64 0, i32 4
  %task = load ptr, ptr %task.at
  %captured.at = getelementptr %pool, ptr %p, i64 0, i32 5
  %captured = load ptr, ptr %captured.at
  %chunk.at = getelementptr %pool, ptr %p, i64 0, i32 6
  %chunk = load i64, ptr %chunk.at
  %threads.at = getelementptr %pool, ptr %p, i64 0, i32 7
  %threads = load i64, ptr %threads.at
  %number.at = getelementptr %thread, ptr %self, i64 0, i32 3
  %number = load i64, ptr %number.at
  %scratch.at = getelementptr %thread, ptr %self, i64 0, i32 4
  %scratch = load ptr, ptr %scratch.at
  br label %visit
visit:
  %k = phi i64 [%number, %entry], [%k.next, %exhausted]
  %owner = call ptr @stepwell_pool_thread(ptr %p, i64 %k)
  %end.at = getelementptr %thread, ptr %owner, i64 0, i32 1
  %end = load i64, ptr %end.at
  br label %claim
claim:
  %from = atomicrmw add ptr %owner, i64 %chunk monotonic
  %got = icmp slt i64 %from, %end
  br i1 %got, label %run, label %exhausted
run:
  %whole = add i64 %from, %chunk
  %fits = icmp slt i64 %whole, %end
  %to = select i1 %fits, i64 %whole, i64 %end
  call void %task(i64 %from, i64 %to, ptr %scratch, ptr %captured, ptr %p)
  br label %claim
exhausted:
  %following = add i64 %k, 1
  %last = icmp eq i64 %following, %threads
  %k.next = select i1 %last, i64 0, i64 %following
  %around = icmp eq i64 %k.next, %number
  br i1 %around, label %done, label %visit
done:
  ret void
}

define internal ptr @stepwell_pool_worker(ptr %self) {
entry:
  %pool.at = getelementptr %thread, ptr %self, i64 0, i32 2
  %p = load ptr, ptr %pool.at
  %inside.at = getelementptr %pool, ptr %p, i64 0, i32 2
  %stopping.at = getelementptr %pool, ptr %p, i64 0, i32 10
  br label %idle
idle:
  %seen = phi i64 [0, %entry], [%epoch, %look], [%epoch, %leave]
  %epoch = call i64 @stepwell_pool_await(ptr %p, i64 %seen)
  %stopping = load atomic i64, ptr %stopping.at seq_cst, align 8
  %stop = icmp ne i64 %stopping, 0
  br i1 %stop, label %done, label %look
look:
  %open = trunc i64 %epoch to i1
  br i1 %open, label %enter, label %idle
enter:
  atomicrmw add ptr %inside.at, i64 1 seq_cst
  %again = load atomic i64, ptr %p seq_cst, align 8
  %same = icmp eq i64 %again, %epoch
  br i1 %same, label %work, label %leave
work:
  call void @stepwell_pool_work(ptr %p, ptr %self)
  br label %leave
leave:
  atomicrmw sub ptr %inside.at, i64 1 seq_cst
  br label %idle
done:
  ret ptr null
}

; Wait for the epoch to differ from `seen`: spin for some hundred microseconds, which spans the gap
; between two kernels, and then sleep.
define internal i64 @stepwell_pool_await(ptr %p, i64 %seen) {
entry:
  br label %poll
poll:
  %spins = phi i64 [0, %entry], [%spins.next, %spin]
  %polled = load atomic i64, ptr %p seq_cst, align 8
  %unchanged = icmp eq i64 %polled, %seen
  br i1 %unchanged, label %spin, label %awake
spin:
  PAUSE
  %spins.next = add i64 %spins, 1
  %patient = icmp slt i64 %spins.next, 20000
  br i1 %patient, label %poll, label %tired
awake:
  ret i64 %polled
tired:
  %sleepers.at = getelementptr %pool, ptr %p, i64 0, i32 9
  %mutex = getelementptr %pool, ptr %p, i64 0, i32 12
  %condition = getelementptr %pool, ptr %p, i64 0, i32 13
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers.at, i64 1 seq_cst
  br label %check
check:
  %epoch = load atomic i64, ptr %p seq_cst, align 8
  %still = icmp eq i64 %epoch, %seen
  br i1 %still, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
woken:
  atomicrmw sub ptr %sleepers.at, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret i64 %epoch
}
