; Running a launch on the threads of the host's OpenMP runtime, such as PyTorch's, in place of our own workers.
;
; Both kinds of threads spin after their work, so two pools that take turns would keep each other from the cores.
; A member of the team stands in for the worker of its number, and takes that one's offer. The whole team is always
; started, because libgomp ends the threads that a smaller one leaves out.

%OpenMP = type { ptr, ptr, ptr }
; GOMP_parallel, omp_get_thread_num, omp_get_max_threads; all null unless the host sets them

@$openmp = protected global %OpenMP zeroinitializer

; How many threads the launch gets from the team, or 0 if there is none that is large enough.
define internal i32 @team_size(i32 %most, i32 %requested) nounwind {
entry:
  %ask = load ptr, ptr getelementptr (%OpenMP, ptr @$openmp, i64 0, i32 2)
  %exists = icmp ne ptr %ask, null
  br i1 %exists, label %count, label %none
count:
  %members = call i32 %ask()
  %needed = call i32 @llvm.umax.i32(i32 %requested, i32 2)
  %is_enough = icmp uge i32 %members, %needed
  br i1 %is_enough, label %some, label %none
some:
  %is_requested = icmp ne i32 %requested, 0
  %allowed = select i1 %is_requested, i32 %requested, i32 %members
  %size = call i32 @llvm.umin.i32(i32 %allowed, i32 %most)
  ret i32 %size
none:
  ret i32 0
}

define internal void @run_in_team(ptr %job) nounwind {
  %parallel = load ptr, ptr @$openmp
  call void %parallel(ptr @take_part, ptr %job, i32 0, i32 0)
  ret void
}

; The caller collects inside the team, because in the runtime's own barrier it could not attend to Ctrl-C.
define internal void @take_part(ptr %job) nounwind {
entry:
  %threads = load ptr, ptr getelementptr (%Pool, ptr @pool, i64 0, i32 7)
  %count.p = getelementptr %Job, ptr %job, i64 0, i32 5
  %count32 = load i32, ptr %count.p
  %count = zext i32 %count32 to i64
  %ask = load ptr, ptr getelementptr (%OpenMP, ptr @$openmp, i64 0, i32 1)
  %number = call i32 %ask()
  %index = zext i32 %number to i64
  %is_caller = icmp eq i64 %index, 0
  br i1 %is_caller, label %lead, label %member
lead:
  call void @lead(ptr %job, ptr %threads, i64 %count)
  ret void
member:
  %is_wanted = icmp ult i64 %index, %count
  br i1 %is_wanted, label %take, label %done
take:
  %self = getelementptr %Thread, ptr %threads, i64 %index
  call void @take_offer(ptr %threads, ptr %self, i64 %index)
  br label %done
done:
  ret void
}
