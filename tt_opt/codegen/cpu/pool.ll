; The thread pool, which every library holds a copy of, with cores.ll, interrupts.ll and openmp.ll.
; Names after a dollar sign are filled in for the target.
;
; A launch gives each thread a contiguous range of programs, so that repeated launches find their data in the same
; core's cache. A thread that finishes its range helps with the others. The caller is thread 0.
; A brief launch is the exception: there, taking another core's data costs more than waiting for that core.
;
; The caller offers work to a worker by setting its state, and withdraws an offer that was not taken: a worker that is
; slow to wake delays nobody. Workers spin for a fraction of a millisecond after a launch, then sleep.

; run(job, arena, first program, end, whether it is this thread's first call in the launch) returns a status. Before each
; program, and in long loops, it calls attend(job) if the launch's status is not 0, and stops if that returns one.
%Job = type { ptr, i64, i64, i32, i32, i32, i32, ptr, ptr, ptr, ptr }
; run, programs, arena bytes, most threads, in order, threads, whether it ends soon, rescue, address of the status, attend,
; and null or finish(arena), for a thread that has run its last program
%Thread = type { i32, i32, i64, i64, i64, ptr, i64, i64, i1, [71 x i8] }
; state (0 idle, 1 offered, 2 working, 3 told to exit), asleep, next program, end, chunk, arena, its bytes, pthread,
; whether it keeps to its own range
%Pool = type { [64 x i8], ptr, i32, i32, i32, i32, [128 x i8], ptr }
; mutex, job, workers, cores, number of wake-ups, rescuers, the caller's affinity mask, threads

@pool = internal global %Pool zeroinitializer, align 64
@is_registered = internal global i1 false

; Libraries call through this exported pointer. The loader binds all that are linked together to one definition, and
; so to one pool: the spinning workers of several would take each other's cores.
@$pool_pointer = global ptr @launch_interruptibly
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 65535, ptr @unload, ptr null }]

declare i64 @syscall(i64, ...)
declare i32 @memcmp(ptr, ptr, i64)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_tryjoin_np(i64, ptr)
declare i32 @pthread_mutex_timedlock(ptr, ptr)
declare i32 @pthread_mutex_trylock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)
declare void @__cxa_finalize(ptr)

define internal void @launch(ptr %job) nounwind {
entry:
  %programs.p = getelementptr %Job, ptr %job, i64 0, i32 1
  %programs = load i64, ptr %programs.p
  %most.p = getelementptr %Job, ptr %job, i64 0, i32 3
  %most = load i32, ptr %most.p
  %count.p = getelementptr %Job, ptr %job, i64 0, i32 5
  %requested = call i32 @requested_threads()
  %is_number = icmp sge i32 %requested, 0
  br i1 %is_number, label %lock, label %no_number
no_number:
  call void @fail(ptr %job, i32 $bad_thread_count)
  ret void
lock:
  %is_locked = call i1 @lock(ptr %job)
  br i1 %is_locked, label %prepare, label %stopped
stopped:
  ret void
prepare:
  %is_ready = call i1 @make_table()
  br i1 %is_ready, label %choose, label %no_memory
no_memory:
  call void @fail(ptr %job, i32 $out_of_memory)
  br label %done
choose:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  store ptr %job, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1)
  %rescue.p = getelementptr %Job, ptr %job, i64 0, i32 7
  store ptr @rescue, ptr %rescue.p
  %is_small = icmp ult i32 %most, 2
  br i1 %is_small, label %share, label %borrow
borrow:
  %borrowed = call i32 @team_size(i32 %most, i32 %requested)
  %has_team = icmp ne i32 %borrowed, 0
  %is_team_used = icmp ugt i32 %borrowed, 1
  br i1 %has_team, label %share, label %hire
hire:
  %hired = call i32 @hire(i32 %most, i32 %requested, ptr %threads)
  br label %share
share:
  %count32 = phi i32 [1, %choose], [%borrowed, %borrow], [%hired, %hire]
  %in_team = phi i1 [false, %choose], [%is_team_used, %borrow], [false, %hire]
  store i32 %count32, ptr %count.p
  %count = zext i32 %count32 to i64
  %is_brief = call i1 @is_brief(ptr %job, i64 %programs, i32 %most, i32 %count32)
  call void @share_out(ptr %job, ptr %threads, i64 %programs, i64 %count, i1 %is_brief)
  call void @offer(ptr %threads, i64 %count, i1 %in_team)
  br i1 %in_team, label %with_team, label %with_workers
with_team:
  call void @run_in_team(ptr %job)
  br label %collected
with_workers:
  call void @lead(ptr %job, ptr %threads, i64 %count)
  br label %collected
collected:
  br i1 %is_brief, label %leftovers, label %done
leftovers:  ; The ranges of the workers that did not take their offers.
  %keeps.p = getelementptr %Thread, ptr %threads, i64 0, i32 8
  store i1 false, ptr %keeps.p
  call void @work(ptr %job, ptr %threads, ptr %threads, i64 0)
  br label %done
done:
  call i32 @pthread_mutex_unlock(ptr @pool)
  ret void
}

; The caller's part. Afterwards no other thread works on the launch.
define internal void @lead(ptr %job, ptr %threads, i64 %count) nounwind {
  call void @work(ptr %job, ptr %threads, ptr %threads, i64 0)
  call void @collect(ptr %job, ptr %threads, i64 %count)
  call void @join_rescuers(ptr %job, ptr %threads)
  ret void
}

; Only the first failure counts: programs that stop because of it report one too.
define internal void @fail(ptr %job, i32 %failure) nounwind {
  %status.pp = getelementptr %Job, ptr %job, i64 0, i32 8
  %status.p = load ptr, ptr %status.pp
  cmpxchg ptr %status.p, i32 0, i32 %failure monotonic monotonic
  cmpxchg ptr %status.p, i32 $signalled, i32 %failure monotonic monotonic
  ret void
}

; Takes the mutex, unless the launch is interrupted while it waits for another thread's.
define internal i1 @lock(ptr %job) nounwind {
entry:
  %deadline = alloca { i64, i64 }
  %is_registered = load volatile i1, ptr @is_registered
  br i1 %is_registered, label %take, label %register
register:
  call i32 @__register_atfork(ptr null, ptr null, ptr @forget, ptr @pool)
  store volatile i1 true, ptr @is_registered
  br label %take
take:
  %error = call i32 @pthread_mutex_trylock(ptr @pool)
  %is_free = icmp eq i32 %error, 0
  br i1 %is_free, label %locked, label %wait
wait:
  %now = call i64 @time(ptr null)
  %soon = add i64 %now, 1
  %time = insertvalue { i64, i64 } zeroinitializer, i64 %soon, 0
  store { i64, i64 } %time, ptr %deadline
  %timeout = call i32 @pthread_mutex_timedlock(ptr @pool, ptr %deadline)
  %is_taken = icmp eq i32 %timeout, 0
  br i1 %is_taken, label %locked, label %look
look:
  %status = call i32 @attend(ptr %job)
  %goes_on = icmp eq i32 %status, 0
  br i1 %goes_on, label %wait, label %stopped
stopped:
  ret i1 false
locked:
  ret i1 true
}

; Returns whether the table of threads exists.
define internal i1 @make_table() nounwind {
entry:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %exists = icmp ne ptr %threads, null
  br i1 %exists, label %ready, label %make
ready:
  ret i1 true
make:
  %made = call ptr @map(i64 $table_bytes)
  store ptr %made, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %ok = icmp ne ptr %made, null
  ret i1 %ok
}

; In the child of a fork: the workers are gone, and one of the parent's threads may have held the mutex.
define internal void @forget() nounwind {
  call void @llvm.memset.p0.i64(ptr @pool, i8 0, i64 224, i1 false)
  store %Mask zeroinitializer, ptr @worker_mask
  store i1 false, ptr @is_delivering
  call void @stop_watching()
  ret void
}

define internal ptr @map(i64 %bytes) nounwind {
  %memory = call ptr @mmap(ptr null, i64 %bytes, i32 3, i32 16418, i32 -1, i64 0)  ; Private, anonymous, unreserved.
  %failed = icmp eq ptr %memory, inttoptr (i64 -1 to ptr)
  %result = select i1 %failed, ptr null, ptr %memory
  ret ptr %result
}

; Starts the workers that are missing. Returns how many threads the launch gets.
define internal i32 @hire(i32 %most, i32 %requested, ptr %threads) nounwind {
entry:
  %workers.p = getelementptr %Pool, ptr @pool, i64 0, i32 2
  %before = load i32, ptr %workers.p
  %asleep.p = getelementptr %Thread, ptr %threads, i64 1, i32 1
  %asleep = load atomic i32, ptr %asleep.p monotonic, align 4
  %has_workers = icmp ne i32 %before, 0
  %is_awake = icmp eq i32 %asleep, 0
  %is_hot = and i1 %has_workers, %is_awake
  br i1 %is_hot, label %ask, label %look
look:  ; A system call is too dear for launches in quick succession.
  call void @follow_affinity(ptr %threads)
  br label %ask
ask:
  %cores = load i32, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 3)
  %is_requested = icmp ne i32 %requested, 0
  %allowed = select i1 %is_requested, i32 %requested, i32 %cores
  %wanted = call i32 @llvm.umin.i32(i32 %allowed, i32 %most)
  br label %more
more:
  %workers = load i32, ptr %workers.p
  %present = add i32 %workers, 1
  %is_enough = icmp uge i32 %present, %wanted
  br i1 %is_enough, label %done, label %start
start:
  %thread = getelementptr %Thread, ptr %threads, i32 %present
  store i64 0, ptr %thread
  %handle = getelementptr %Thread, ptr %thread, i64 0, i32 7
  %error = call i32 @start_thread(ptr %handle, ptr @serve, ptr %thread)
  %has_started = icmp eq i32 %error, 0
  br i1 %has_started, label %started, label %done
started:
  store i32 %present, ptr %workers.p
  br label %more
done:
  %count = call i32 @llvm.umin.i32(i32 %present, i32 %wanted)
  ret i32 %count
}

; The workers' affinity follows from the caller's, so they are replaced when that has changed.
define internal void @follow_affinity(ptr %threads) nounwind {
entry:
  %mask = alloca %Mask, align 8
  call void @get_affinity(ptr %mask)
  %known = getelementptr %Pool, ptr @pool, i64 0, i32 6
  %difference = call i32 @memcmp(ptr %mask, ptr %known, i64 128)
  %is_same = icmp eq i32 %difference, 0
  br i1 %is_same, label %count, label %changed
changed:
  call void @dismiss(ptr %threads)
  call void @llvm.memcpy.p0.p0.i64(ptr %known, ptr %mask, i64 128, i1 false)
  call void @choose_worker_mask(ptr %mask)
  br label %count
count:
  %cores = call i32 @count_cores()
  store i32 %cores, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 3)
  ret void
}

; Whether each thread has only microseconds of work. `most` counts units of work if it is below both the number of
; programs and the limit on threads.
define internal i1 @is_brief(ptr %job, i64 %programs, i32 %most32, i32 %count) nounwind {
  %in_order.p = getelementptr %Job, ptr %job, i64 0, i32 4
  %in_order = load i32, ptr %in_order.p
  %any_order = icmp eq i32 %in_order, 0
  %is_shared = icmp ugt i32 %count, 1
  %units = shl i32 %count, 3
  %few_units = call i32 @llvm.umin.i32(i32 %units, i32 $max_threads)
  %few = zext i32 %few_units to i64
  %limit = call i64 @llvm.umin.i64(i64 %few, i64 %programs)
  %most = zext i32 %most32 to i64
  %is_little = icmp ult i64 %most, %limit
  %may_be = and i1 %any_order, %is_shared
  %result = and i1 %may_be, %is_little
  ret i1 %result
}

; Programs that may wait for each other all go into the first range, and are taken one by one, in order.
define internal void @share_out(ptr %job, ptr %threads, i64 %programs, i64 %count, i1 %is_brief) nounwind {
entry:
  %in_order.p = getelementptr %Job, ptr %job, i64 0, i32 4
  %in_order32 = load i32, ptr %in_order.p
  %in_order = icmp ne i32 %in_order32, 0
  %owners = select i1 %in_order, i64 1, i64 %count
  %each = udiv i64 %programs, %owners
  %extra = urem i64 %programs, %owners
  %sixteenth = lshr i64 %each, 4
  %most.p = getelementptr %Job, ptr %job, i64 0, i32 3
  %most32 = load i32, ptr %most.p
  %most = zext i32 %most32 to i64
  %parts = shl i64 %most, 1
  %parts.odd = or i64 %parts, 1
  %worthwhile = udiv i64 %programs, %parts.odd  ; Half of the least work that a thread is woken for.
  %larger = call i64 @llvm.umax.i64(i64 %sixteenth, i64 %worthwhile)
  %some = call i64 @llvm.umax.i64(i64 %larger, i64 1)
  %is_alone = icmp eq i64 %count, 1
  %is_whole = or i1 %is_alone, %is_brief
  %in_any_order = select i1 %is_whole, i64 %programs, i64 %some
  %chunk = select i1 %in_order, i64 1, i64 %in_any_order  ; Even a lone thread must leave the rest for a rescuer.
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %begin = phi i64 [0, %entry], [%end, %loop]
  %has_extra = icmp ult i64 %i, %extra
  %one_more = zext i1 %has_extra to i64
  %size = add i64 %each, %one_more
  %beyond = add i64 %begin, %size
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %programs)
  %begin.p = getelementptr %Thread, ptr %threads, i64 %i, i32 2
  store i64 %begin, ptr %begin.p
  %end.p = getelementptr %Thread, ptr %threads, i64 %i, i32 3
  store i64 %end, ptr %end.p
  %chunk.p = getelementptr %Thread, ptr %threads, i64 %i, i32 4
  store i64 %chunk, ptr %chunk.p
  %keeps.p = getelementptr %Thread, ptr %threads, i64 %i, i32 8
  store i1 %is_brief, ptr %keeps.p
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %done
done:
  ret void
}

define internal void @offer(ptr %threads, i64 %count, i1 %in_team) nounwind {
entry:
  %is_alone = icmp eq i64 %count, 1
  br i1 %is_alone, label %done, label %tell
tell:
  %i = phi i64 [1, %entry], [%next, %tell]
  %state = getelementptr %Thread, ptr %threads, i64 %i
  store atomic i32 1, ptr %state release, align 4
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %tell, label %told
told:
  fence seq_cst
  br i1 %in_team, label %done, label %look
look:
  %j = phi i64 [1, %told], [%after, %awake]
  %asleep.p = getelementptr %Thread, ptr %threads, i64 %j, i32 1
  %asleep = load atomic i32, ptr %asleep.p monotonic, align 4
  %is_awake = icmp eq i32 %asleep, 0
  br i1 %is_awake, label %awake, label %wake
awake:
  %after = add i64 %j, 1
  %others = icmp ult i64 %after, %count
  br i1 %others, label %look, label %done
wake:
  call void @wake()
  br label %done
done:
  ret void
}

define internal void @wake() nounwind {
  %word = getelementptr %Pool, ptr @pool, i64 0, i32 4
  atomicrmw add ptr %word, i32 1 seq_cst
  call i64 (i64, ...) @syscall(i64 $futex, ptr %word, i64 129, i64 2147483647)  ; FUTEX_WAKE_PRIVATE
  ret void
}

; Withdraws the offers that were not taken, and waits for the workers that are busy.
define internal void @collect(ptr %job, ptr %threads, i64 %count) nounwind {
entry:
  br label %each
each:
  %previous = phi i64 [0, %entry], [%i, %look], [%i, %withdraw]
  %i = add i64 %previous, 1
  %state.p = getelementptr %Thread, ptr %threads, i64 %i
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %done
look:
  %spins = phi i32 [0, %each], [%spins, %withdraw], [%spun, %spin], [%spins, %yield]
  %state = load atomic i32, ptr %state.p acquire, align 4
  switch i32 %state, label %wait [i32 0, label %each  i32 1, label %withdraw]
withdraw:
  %exchange = cmpxchg ptr %state.p, i32 1, i32 0 acquire acquire
  %is_withdrawn = extractvalue { i32, i1 } %exchange, 1
  br i1 %is_withdrawn, label %each, label %look
wait:
  %is_patient = icmp ult i32 %spins, 2048
  br i1 %is_patient, label %spin, label %yield
spin:
  $pause
  %spun = add i32 %spins, 1
  br label %look
yield:
  call i32 @attend(ptr %job)
  call i32 @sched_yield()
  br label %look
done:
  ret void
}

define internal ptr @serve(ptr %self) nounwind {
entry:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %here = ptrtoint ptr %self to i64
  %start = ptrtoint ptr %threads to i64
  %distance = sub i64 %here, %start
  %index = lshr i64 %distance, 7
  %asleep = getelementptr %Thread, ptr %self, i64 0, i32 1
  %word = getelementptr %Pool, ptr @pool, i64 0, i32 4
  br label %look
look:
  %spins = phi i32 [8192, %entry], [8192, %take], [%left, %spin], [8192, %woken]
  %state = load atomic i32, ptr %self acquire, align 4
  switch i32 %state, label %idle [i32 1, label %take  i32 3, label %exit]
take:
  call void @take_offer(ptr %threads, ptr %self, i64 %index)
  br label %look
idle:
  %is_tired = icmp eq i32 %spins, 0
  br i1 %is_tired, label %doze, label %spin
spin:
  $pause
  %left = sub i32 %spins, 1
  br label %look
doze:  ; Either this thread sees the offer, or the caller sees that it is asleep.
  %wake_ups = load atomic i32, ptr %word seq_cst, align 4
  store atomic i32 1, ptr %asleep seq_cst, align 4
  %last_look = load atomic i32, ptr %self seq_cst, align 4
  %is_idle = icmp eq i32 %last_look, 0
  br i1 %is_idle, label %sleep, label %woken
sleep:
  %expected = zext i32 %wake_ups to i64
  call i64 (i64, ...) @syscall(i64 $futex, ptr %word, i64 128, i64 %expected, ptr null)  ; FUTEX_WAIT_PRIVATE
  br label %woken
woken:
  store atomic i32 0, ptr %asleep monotonic, align 4
  br label %look
exit:
  ret ptr null
}

; Unless it has been withdrawn.
define internal void @take_offer(ptr %threads, ptr %self, i64 %index) nounwind {
entry:
  %exchange = cmpxchg ptr %self, i32 1, i32 2 acquire acquire
  %is_taken = extractvalue { i32, i1 } %exchange, 1
  br i1 %is_taken, label %work, label %done
work:
  %job = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1)
  call void @work(ptr %job, ptr %threads, ptr %self, i64 %index)
  store atomic i32 0, ptr %self release, align 4
  br label %done
done:
  ret void
}

; Runs programs from the thread's own range, then from each other one, until none is left or one has failed.
define internal void @work(ptr %job, ptr %threads, ptr %self, i64 %index) nounwind {
entry:
  %run = load ptr, ptr %job
  %bytes.p = getelementptr %Job, ptr %job, i64 0, i32 2
  %bytes = load i64, ptr %bytes.p
  %count.p = getelementptr %Job, ptr %job, i64 0, i32 5
  %count32 = load i32, ptr %count.p
  %count = zext i32 %count32 to i64
  %arena = call ptr @arena(ptr %self, i64 %bytes)
  %has_arena = icmp ne ptr %arena, null
  br i1 %has_arena, label %look, label %failed
look:
  %owner = phi i64 [%index, %entry], [%owner, %start], [%neighbour, %move]
  %is_first = phi i32 [1, %entry], [0, %start], [%is_first, %move]
  %next.p = getelementptr %Thread, ptr %threads, i64 %owner, i32 2
  %end.p = getelementptr %Thread, ptr %threads, i64 %owner, i32 3
  %next = load atomic i64, ptr %next.p monotonic, align 8
  %end = load i64, ptr %end.p
  %seems_open = icmp ult i64 %next, %end
  br i1 %seems_open, label %take, label %move
take:
  %chunk.p = getelementptr %Thread, ptr %threads, i64 %owner, i32 4
  %chunk = load i64, ptr %chunk.p
  %begin = atomicrmw add ptr %next.p, i64 %chunk monotonic
  %is_open = icmp ult i64 %begin, %end
  br i1 %is_open, label %start, label %move
start:
  %beyond = add i64 %begin, %chunk
  %stop = call i64 @llvm.umin.i64(i64 %beyond, i64 %end)
  %outcome = call i32 %run(ptr %job, ptr %arena, i64 %begin, i64 %stop, i32 %is_first)
  %is_fine = icmp eq i32 %outcome, 0
  br i1 %is_fine, label %look, label %failed
move:
  %following = add i64 %owner, 1
  %wraps = icmp eq i64 %following, %count
  %neighbour = select i1 %wraps, i64 0, i64 %following
  %is_round = icmp eq i64 %neighbour, %index
  %keeps.p = getelementptr %Thread, ptr %self, i64 0, i32 8
  %keeps = load i1, ptr %keeps.p
  %is_over = or i1 %is_round, %keeps
  br i1 %is_over, label %over, label %look
over:
  %finish.p = getelementptr %Job, ptr %job, i64 0, i32 10
  %finish = load ptr, ptr %finish.p
  %has_finish = icmp ne ptr %finish, null
  %has_run = icmp eq i32 %is_first, 0
  %must_finish = and i1 %has_finish, %has_run
  br i1 %must_finish, label %last, label %done
last:
  call void %finish(ptr %arena)
  br label %done
failed:
  %failure = phi i32 [$out_of_memory, %entry], [%outcome, %start]
  call void @fail(ptr %job, i32 %failure)
  br label %done
done:
  ret void
}

; Called by a program that has waited for milliseconds. If others have yet to start, it may be waiting for one of them, as
; at a barrier across the grid. They get one more thread, for this launch only, from the second part of the table.
define internal void @rescue(ptr %job) nounwind {
entry:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %rescuers.p = getelementptr %Pool, ptr @pool, i64 0, i32 5
  %next.p = getelementptr %Thread, ptr %threads, i64 0, i32 2
  %next = load atomic i64, ptr %next.p monotonic, align 8
  %programs.p = getelementptr %Job, ptr %job, i64 0, i32 1
  %programs = load i64, ptr %programs.p
  %some_are_left = icmp ult i64 %next, %programs
  %rescuers = load atomic i32, ptr %rescuers.p monotonic, align 4
  %has_room = icmp ult i32 %rescuers, $max_rescuers
  %may_help = and i1 %some_are_left, %has_room
  br i1 %may_help, label %claim, label %done
claim:
  %more = add i32 %rescuers, 1
  %exchange = cmpxchg ptr %rescuers.p, i32 %rescuers, i32 %more acq_rel monotonic
  %is_claimed = extractvalue { i32, i1 } %exchange, 1
  br i1 %is_claimed, label %start, label %done
start:
  %index = add i32 %rescuers, $max_threads
  %thread = getelementptr %Thread, ptr %threads, i32 %index
  %handle = getelementptr %Thread, ptr %thread, i64 0, i32 7
  %error = call i32 @start_thread(ptr %handle, ptr @help, ptr %thread)
  store i32 %error, ptr %thread
  br label %done
done:
  ret void
}

define internal ptr @help(ptr %self) nounwind {
  %job = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 1)
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  call void @work(ptr %job, ptr %threads, ptr %self, i64 0)
  call void @release(ptr %self)
  ret ptr null
}

; In order, because a rescuer is started by a thread that comes before it.
define internal void @join_rescuers(ptr %job, ptr %threads) nounwind {
entry:
  %rescuers.p = getelementptr %Pool, ptr @pool, i64 0, i32 5
  br label %each
each:
  %i = phi i32 [0, %entry], [%next, %look], [%next, %try]
  %next = add i32 %i, 1
  %rescuers = load atomic i32, ptr %rescuers.p acquire, align 4
  %more = icmp ult i32 %i, %rescuers
  br i1 %more, label %look, label %done
look:
  %index = add i32 %i, $max_threads
  %thread = getelementptr %Thread, ptr %threads, i32 %index
  %error = load i32, ptr %thread
  %has_started = icmp eq i32 %error, 0
  br i1 %has_started, label %join, label %each
join:
  %handle.p = getelementptr %Thread, ptr %thread, i64 0, i32 7
  %handle = load i64, ptr %handle.p
  br label %try
try:
  %busy = call i32 @pthread_tryjoin_np(i64 %handle, ptr null)
  %has_ended = icmp eq i32 %busy, 0
  br i1 %has_ended, label %each, label %yield
yield:
  call i32 @attend(ptr %job)
  call i32 @sched_yield()
  br label %try
done:
  store i32 0, ptr %rescuers.p
  ret void
}

define internal void @release(ptr %self) nounwind {
entry:
  %arena.p = getelementptr %Thread, ptr %self, i64 0, i32 5
  %size.p = getelementptr %Thread, ptr %self, i64 0, i32 6
  %arena = load ptr, ptr %arena.p
  %has_arena = icmp ne ptr %arena, null
  br i1 %has_arena, label %free, label %done
free:
  %size = load i64, ptr %size.p
  call i32 @munmap(ptr %arena, i64 %size)
  store ptr null, ptr %arena.p
  store i64 0, ptr %size.p
  br label %done
done:
  ret void
}

; The thread's scratch memory, which only grows. Pages that are never touched cost nothing.
define internal ptr @arena(ptr %self, i64 %bytes) nounwind {
entry:
  %arena.p = getelementptr %Thread, ptr %self, i64 0, i32 5
  %size.p = getelementptr %Thread, ptr %self, i64 0, i32 6
  %arena = load ptr, ptr %arena.p
  %size = load i64, ptr %size.p
  %fits = icmp ult i64 %bytes, %size
  br i1 %fits, label %reuse, label %grow
reuse:
  ret ptr %arena
grow:
  call void @release(ptr %self)
  %below = or i64 %bytes, 2097151
  %rounded = add i64 %below, 1
  %new = call ptr @map(i64 %rounded)
  %failed = icmp eq ptr %new, null
  %new_size = select i1 %failed, i64 0, i64 %rounded
  store ptr %new, ptr %arena.p
  store i64 %new_size, ptr %size.p
  call i32 @madvise(ptr %new, i64 %new_size, i32 14)  ; MADV_HUGEPAGE
  ret ptr %new
}

define internal void @dismiss(ptr %threads) nounwind {
entry:
  %workers.p = getelementptr %Pool, ptr @pool, i64 0, i32 2
  br label %each
each:
  %last = load i32, ptr %workers.p
  %is_empty = icmp eq i32 %last, 0
  br i1 %is_empty, label %done, label %stop
stop:
  %thread = getelementptr %Thread, ptr %threads, i32 %last
  store atomic i32 3, ptr %thread seq_cst, align 4
  call void @wake()
  %handle.p = getelementptr %Thread, ptr %thread, i64 0, i32 7
  %handle = load i64, ptr %handle.p
  call i32 @pthread_join(i64 %handle, ptr null)
  %fewer = sub i32 %last, 1
  store i32 %fewer, ptr %workers.p
  br label %each
done:
  ret void
}

; At dlclose or exit. If another thread is in a launch, the process is exiting, and nothing need be freed.
define internal void @unload() nounwind {
entry:
  call void @__cxa_finalize(ptr @pool)  ; Unregisters the fork handler.
  %error = call i32 @pthread_mutex_trylock(ptr @pool)
  %is_free = icmp eq i32 %error, 0
  br i1 %is_free, label %locked, label %done
locked:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %was_used = icmp ne ptr %threads, null
  br i1 %was_used, label %stop, label %unlock
stop:
  call void @dismiss(ptr %threads)
  br label %each
each:
  %i = phi i64 [0, %stop], [%next, %each]
  %thread = getelementptr %Thread, ptr %threads, i64 %i
  call void @release(ptr %thread)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, $max_threads
  br i1 %more, label %each, label %freed
freed:
  call i32 @munmap(ptr %threads, i64 $table_bytes)
  store ptr null, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  br label %unlock
unlock:
  call i32 @pthread_mutex_unlock(ptr @pool)
  br label %done
done:
  ret void
}
