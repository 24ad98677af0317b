; What `ttc.update` needs for every kind of element: a thread's private pages.
;
; A thread updates memory with atomic instructions until it has spent about as much on one page as a private page would
; cost. Then it takes one. That starts out neutral, gathers the thread's updates by plain arithmetic, and is applied to the real
; page, atomically again, when the thread has run its last program. A page has one possible slot, and does without if that is taken.
;
; A key is the address of a page, with the number of a kind of update times 8, and the bits by which an address is misaligned.

%Updates = type { i32, i32, [1024 x i64], [1024 x i64], [1024 x ptr], [1024 x i16], [6136 x i8], [0 x i8] }
; the number of private pages, and their price (0 if there may be none);
; for each slot the key of its private page, a page and what was spent on it, and the function that applies it;
; the slots in use; the pages

define internal void @.start_updates(ptr %table, i32 %price) $attributes {
  call void @llvm.memset.p0.i64(ptr %table, i8 0, i64 16392, i1 false)  ; To the end of what was spent.
  %price.p = getelementptr %Updates, ptr %table, i64 0, i32 1
  store i32 %price, ptr %price.p
  ret void
}

define internal i64 @.slot(i64 %address) alwaysinline $attributes {
  %page = lshr i64 %address, 12
  %slot = and i64 %page, 1023
  ret i64 %slot
}

define internal ptr @.key_of_slot(ptr %table, i64 %address) alwaysinline $attributes {
  %slot = call i64 @.slot(i64 %address)
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 2, i64 %slot
  ret ptr %key.p
}

define internal ptr @.private_cell(ptr %table, i64 %address) alwaysinline $attributes {
  %offset = and i64 %address, 4194303
  %cell = getelementptr %Updates, ptr %table, i64 0, i32 7, i64 %offset
  ret ptr %cell
}

; Whether the thread has a private page for an update that would take `groups` atomics, or at least one. It may buy it now.
; `neutral` is a word of neutral elements, and `apply(to, from, bytes)` takes such updates to memory.
define internal i1 @.claim(ptr %table, i64 %key, i64 %groups, i64 %neutral, ptr %apply) noinline $attributes {
entry:
  %slot = call i64 @.slot(i64 %key)
  %key.p = call ptr @.key_of_slot(ptr %table, i64 %key)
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
  %price.p = getelementptr %Updates, ptr %table, i64 0, i32 1
  %price = load i32, ptr %price.p
  %misaligned = and i64 %key, 7
  %obstacles = or i64 %known, %misaligned
  %is_free = icmp eq i64 %obstacles, 0
  %is_for_sale = icmp ne i32 %price, 0
  %may_buy = and i1 %is_free, %is_for_sale
  br i1 %may_buy, label %count, label %shared
count:
  %page = and i64 %key, -4096
  %spent.p = getelementptr %Updates, ptr %table, i64 0, i32 3, i64 %slot
  %record = load i64, ptr %spent.p
  %if_same = xor i64 %record, %page
  %is_same = icmp ult i64 %if_same, 4096
  %before = select i1 %is_same, i64 %if_same, i64 0
  %cost = call i64 @llvm.umax.i64(i64 %groups, i64 1)
  %spent = add i64 %before, %cost
  %limit = zext i32 %price to i64
  %buys = icmp ugt i64 %spent, %limit
  %left = select i1 %buys, i64 0, i64 %spent
  %new_record = or i64 %page, %left
  store i64 %new_record, ptr %spent.p
  br i1 %buys, label %buy, label %shared
buy:
  store i64 %key, ptr %key.p
  %apply.p = getelementptr %Updates, ptr %table, i64 0, i32 4, i64 %slot
  store ptr %apply, ptr %apply.p
  %used = load i32, ptr %table
  %more = add i32 %used, 1
  store i32 %more, ptr %table
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 5, i32 %used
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
  ret i1 true
shared:
  ret i1 false
}

; Applies every private page to its real one, and gives it up.
define internal void @.flush_updates(ptr %table) noinline $attributes {
entry:
  br label %each
each:
  %used = load i32, ptr %table
  %is_empty = icmp eq i32 %used, 0
  br i1 %is_empty, label %done, label %flush
flush:
  %last = sub i32 %used, 1
  store i32 %last, ptr %table
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 5, i32 %last
  %listed = load i16, ptr %listed.p
  %slot = zext i16 %listed to i64
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 2, i64 %slot
  %key = load i64, ptr %key.p
  store i64 0, ptr %key.p
  %apply.p = getelementptr %Updates, ptr %table, i64 0, i32 4, i64 %slot
  %apply = load ptr, ptr %apply.p
  %page = and i64 %key, -4096
  %to = inttoptr i64 %page to ptr
  %from = call ptr @.private_cell(ptr %table, i64 %page)
  call void %apply(ptr %to, ptr %from, i64 4096)
  br label %each
done:
  ret void
}

; Flushes if a private page stands for any address from `low` up to `high`. It looks at each slot at most once.
define internal void @.settle_updates(ptr %table, i64 %low, i64 %high) $attributes {
entry:
  %used = load i32, ptr %table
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
  %listed.p = getelementptr %Updates, ptr %table, i64 0, i32 5, i64 %i
  %listed = load i16, ptr %listed.p
  %in_use = zext i16 %listed to i64
  %in_range = add i64 %first_slot, %i
  %either = select i1 %is_short, i64 %in_range, i64 %in_use
  %slot = and i64 %either, 1023
  %key.p = getelementptr %Updates, ptr %table, i64 0, i32 2, i64 %slot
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
