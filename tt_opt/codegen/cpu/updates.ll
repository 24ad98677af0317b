; What `ttc.update` needs for every kind of element: locks on the pages of memory, and a thread's private pages.
;
; A thread changes a page only while it holds that page's lock. Once it has spent about as much on one page as a private
; page would cost, it takes one. That starts out neutral, gathers the thread's updates with no lock, and is combined
; with the real page when the thread has run its last program. A page has one possible slot, and does without if that is taken.
;
; Lone elements that lie far apart gain nothing from that, and a lock costs each a second miss. So a launch whose first
; tile is like that uses the processor's atomics instead. All its threads must, since those heed no lock.
;
; A key is the address of a page, with the number of a kind of update times 8, and the bits by which an address is misaligned.

%Updates = type { i32, i32, i64, { i32, ptr, [32 x i8] }, [1024 x i64], [1024 x i64], [1024 x ptr], [1024 x i16], [6080 x i8], [0 x i8] }
; what the thread writes to a lock (0 if the launch has no other thread), private pages, their price (0 if there may be none),
; the way to update (0 undecided, 1 plain arithmetic, 2 atomics) and the address of the launch's decision,
; for each slot the key of its private page, a page and what was spent on it, and the function that combines it;
; the slots in use; the pages

@.locks = internal global [512 x [16 x i32]] zeroinitializer, align 64

; A lock holds the number of the process, so that one which was held at a fork is free in the child.
define internal void @.start_updates(ptr %table, i1 %is_alone, i64 %price, ptr %decision) $attributes {
entry:
  store i64 0, ptr %table
  %way.p = call ptr @.way_to_update(ptr %table)
  %way = zext i1 %is_alone to i32
  store i32 %way, ptr %way.p
  br i1 %is_alone, label %done, label %shared
shared:
  %process = call i32 @getpid()
  store i32 %process, ptr %table
  %price.p = getelementptr %Updates, ptr %table, i64 0, i32 2
  store i64 %price, ptr %price.p
  %decision.p = getelementptr %Updates, ptr %table, i64 0, i32 3, i32 1
  store ptr %decision, ptr %decision.p
  %keys = getelementptr %Updates, ptr %table, i64 0, i32 4
  call void @llvm.memset.p0.i64(ptr %keys, i8 0, i64 8192, i1 false)
  br label %done
done:
  ret void
}

define internal ptr @.way_to_update(ptr %table) alwaysinline $attributes {
  %way.p = getelementptr %Updates, ptr %table, i64 0, i32 3
  ret ptr %way.p
}

; The first thread to propose a way decides for all.
define internal void @.propose_way(ptr %table, i1 %wants_atomics) $attributes {
  %decision.p = getelementptr %Updates, ptr %table, i64 0, i32 3, i32 1
  %decision = load ptr, ptr %decision.p
  %wanted = select i1 %wants_atomics, i32 2, i32 1
  cmpxchg ptr %decision, i32 0, i32 %wanted monotonic monotonic
  %way = load atomic i32, ptr %decision monotonic, align 4
  %way.p = call ptr @.way_to_update(ptr %table)
  store i32 %way, ptr %way.p
  ret void
}

define internal i64 @.slot(i64 %address) alwaysinline $attributes {
  %page = lshr i64 %address, 12
  %slot = and i64 %page, 1023
  ret i64 %slot
}

define internal ptr @.key_of_slot(ptr %table, i64 %address) alwaysinline $attributes {
  %slot = call i64 @.slot(i64 %address)
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 4, i64 %slot
  ret ptr %key.p
}

define internal ptr @.private_cell(ptr %table, i64 %address) alwaysinline $attributes {
  %offset = and i64 %address, 4194303
  %cell = getelementptr %Updates, ptr %table, i64 0, i32 9, i64 %offset
  ret ptr %cell
}

define internal ptr @.lock_of(i64 %address) alwaysinline $attributes {
  %page = lshr i64 %address, 12
  %hash = mul i64 %page, -7046029254386353131
  %number = lshr i64 %hash, 55
  %lock = getelementptr [16 x i32], ptr @.locks, i64 %number
  ret ptr %lock
}

; Returns the lock, which a store of 0 releases. Its holder may have lost its core, so a long wait gives up this one.
define internal ptr @.take_lock(ptr %table, i64 %address) $attributes {
entry:
  %lock = call ptr @.lock_of(i64 %address)
  %held = load i32, ptr %table
  br label %try
try:
  %before = atomicrmw xchg ptr %lock, i32 %held acquire
  %was_held = icmp eq i32 %before, %held
  br i1 %was_held, label %wait, label %taken
wait:
  %spins = phi i8 [1, %try], [%spun, %look]
  $pause
  %is_long = icmp eq i8 %spins, 0
  br i1 %is_long, label %yield, label %look
yield:
  call i32 @sched_yield()
  br label %look
look:
  %spun = add i8 %spins, 1
  %now = load atomic i32, ptr %lock monotonic, align 4
  %is_held = icmp eq i32 %now, %held
  br i1 %is_held, label %wait, label %try
taken:
  ret ptr %lock
}

; Where the thread may update the memory at `address`, up to the end of its page; and the lock to release then, or null.
; `neutral` is a word of neutral elements, and `combine(to, from, bytes)` applies such updates.
define internal { ptr, ptr } @.claim(ptr %table, i64 %address, i64 %key, i64 %cost, i64 %neutral, ptr %combine)
    noinline $attributes {
entry:
  %slot = call i64 @.slot(i64 %address)
  %key.p = call ptr @.key_of_slot(ptr %table, i64 %address)
  %known = load i64, ptr %key.p
  %is_private = icmp eq i64 %known, %key
  br i1 %is_private, label %private, label %other
other:  ; Updates of another kind, to the same page, must come first.
  %difference = xor i64 %known, %key
  %is_same_page = icmp ult i64 %difference, 4096
  br i1 %is_same_page, label %flush, label %look
flush:
  call void @.flush_updates(ptr %table)
  br label %shared
look:
  %price.p = getelementptr %Updates, ptr %table, i64 0, i32 2
  %price = load i64, ptr %price.p
  %misaligned = and i64 %key, 7
  %obstacles = or i64 %known, %misaligned
  %is_free = icmp eq i64 %obstacles, 0
  %is_for_sale = icmp ne i64 %price, 0
  %may_buy = and i1 %is_free, %is_for_sale
  br i1 %may_buy, label %count, label %shared
count:  ; What was spent is only a guide, so it is never cleared.
  %page = and i64 %address, -4096
  %spent.p = getelementptr %Updates, ptr %table, i64 0, i32 5, i64 %slot
  %record = load i64, ptr %spent.p
  %if_same = xor i64 %record, %page
  %is_same = icmp ult i64 %if_same, 4096
  %before = select i1 %is_same, i64 %if_same, i64 0
  %spent = add i64 %before, %cost
  %buys = icmp ugt i64 %spent, %price
  %left = select i1 %buys, i64 0, i64 %spent
  %new_record = or i64 %page, %left
  store i64 %new_record, ptr %spent.p
  br i1 %buys, label %buy, label %shared
buy:
  store i64 %key, ptr %key.p
  %combine.p = getelementptr %Updates, ptr %table, i64 0, i32 6, i64 %slot
  store ptr %combine, ptr %combine.p
  %used.p = getelementptr %Updates, ptr %table, i64 0, i32 1
  %used = load i32, ptr %used.p
  %more = add i32 %used, 1
  store i32 %more, ptr %used.p
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 7, i32 %used
  %listed = trunc i64 %slot to i16
  store i16 %listed, ptr %listed.p
  %start = call ptr @.private_cell(ptr %table, i64 %page)
  %word = insertelement <8 x i64> poison, i64 %neutral, i32 0
  %line = shufflevector <8 x i64> %word, <8 x i64> poison, <8 x i32> zeroinitializer
  br label %fill
fill:
  %i = phi i64 [0, %buy], [%next, %fill]
  %line.p = getelementptr <8 x i64>, ptr %start, i64 %i
  store <8 x i64> %line, ptr %line.p, align 64
  %next = add i64 %i, 1
  %is_full = icmp eq i64 %next, 64
  br i1 %is_full, label %private, label %fill
private:
  %cell = call ptr @.private_cell(ptr %table, i64 %address)
  %unlocked = insertvalue { ptr, ptr } zeroinitializer, ptr %cell, 0
  ret { ptr, ptr } %unlocked
shared:
  %lock = call ptr @.take_lock(ptr %table, i64 %address)
  %pointer = inttoptr i64 %address to ptr
  %half = insertvalue { ptr, ptr } poison, ptr %pointer, 0
  %locked = insertvalue { ptr, ptr } %half, ptr %lock, 1
  ret { ptr, ptr } %locked
}

define internal void @.release(ptr %lock) alwaysinline $attributes {
entry:
  %is_private = icmp eq ptr %lock, null
  br i1 %is_private, label %done, label %release
release:
  store atomic i32 0, ptr %lock release, align 4
  br label %done
done:
  ret void
}

; Combines every private page with its real one, and gives it up.
define internal void @.flush_updates(ptr %table) noinline $attributes {
entry:
  %used.p = getelementptr %Updates, ptr %table, i64 0, i32 1
  br label %each
each:
  %used = load i32, ptr %used.p
  %is_empty = icmp eq i32 %used, 0
  br i1 %is_empty, label %done, label %flush
flush:
  %last = sub i32 %used, 1
  store i32 %last, ptr %used.p
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 7, i32 %last
  %listed = load i16, ptr %listed.p
  %slot = zext i16 %listed to i64
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 4, i64 %slot
  %key = load i64, ptr %key.p
  store i64 0, ptr %key.p
  %combine.p = getelementptr %Updates, ptr %table, i64 0, i32 6, i64 %slot
  %combine = load ptr, ptr %combine.p
  %page = and i64 %key, -4096
  %to = inttoptr i64 %page to ptr
  %from = call ptr @.private_cell(ptr %table, i64 %page)
  %lock = call ptr @.take_lock(ptr %table, i64 %page)
  call void %combine(ptr %to, ptr %from, i64 4096)
  store atomic i32 0, ptr %lock release, align 4
  br label %each
done:
  ret void
}

; Flushes if a private page stands for any address from `low` up to `high`. It looks at each slot at most once.
define internal void @.settle_updates(ptr %table, i64 %low, i64 %high) $attributes {
entry:
  %used.p = getelementptr %Updates, ptr %table, i64 0, i32 1
  %used = load i32, ptr %used.p
  %is_empty = icmp eq i32 %used, 0
  br i1 %is_empty, label %done, label %choose
choose:  ; The slots of the range's pages, or those in use: whichever are fewer.
  %first = and i64 %low, -4096
  %length = sub i64 %high, %first
  %beyond_first = lshr i64 %length, 12
  %slots = zext i32 %used to i64
  %is_short = icmp ult i64 %beyond_first, %slots
  %pages = add i64 %beyond_first, 1
  %count = select i1 %is_short, i64 %pages, i64 %slots
  %first_slot = call i64 @.slot(i64 %first)
  br label %each
each:
  %i = phi i64 [0, %choose], [%next, %apart]
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 7, i64 %i
  %listed = load i16, ptr %listed.p
  %in_use = zext i16 %listed to i64
  %in_range = add i64 %first_slot, %i
  %either = select i1 %is_short, i64 %in_range, i64 %in_use
  %slot = and i64 %either, 1023
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 4, i64 %slot
  %key = load i64, ptr %key.p
  %page = and i64 %key, -4096
  %distance = sub i64 %page, %first
  %is_inside = icmp ult i64 %distance, %length
  br i1 %is_inside, label %flush, label %apart
apart:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %each, label %done
flush:
  call void @.flush_updates(ptr %table)
  br label %done
done:
  ret void
}
