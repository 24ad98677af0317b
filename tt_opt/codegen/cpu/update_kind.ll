; `ttc.update` for one kind of update and one type of element, which is held as an integer. See updates.ll.
;
; Memory is never touched for a neutral value. So the address of a masked-off element may be anything, and a private
; page leaves alone the bytes that no update was for.

; One element. In place of a branch, a neutral one is combined with itself.
define internal void @$name.element(ptr %to, ptr %from) alwaysinline $attributes {
  %value = load $type, ptr %from, align 1
  %is_neutral = icmp eq $type %value, $neutral
  %cell = select i1 %is_neutral, ptr %from, ptr %to, !unpredictable !{}
  %old = load $type, ptr %cell, align 1
  %new = call $type @$name.of_1($type %old, $type %value)
  store $type %new, ptr %cell, align 1
  ret void
}

; Consecutive elements.
define internal void @$name.combine(ptr %to, ptr %from, i64 %bytes) noinline $attributes {
entry:
  br label %each
each:
  %at = phi i64 [0, %entry], [%end, %whole], [%end, %some], [%stop, %single]
  %end = add i64 %at, $vector_bytes
  %fits = icmp ule i64 %end, %bytes
  br i1 %fits, label %vector, label %rest
vector:
  %values.p = getelementptr i8, ptr %from, i64 %at
  %values = load $vector, ptr %values.p, align 1
  %matters = icmp ne $vector %values, splat ($type $neutral)
  %lanes = bitcast <$lanes x i1> %matters to i$lanes
  %is_whole = icmp eq i$lanes %lanes, -1
  br i1 %is_whole, label %whole, label %some
whole:
  %old.p = getelementptr i8, ptr %to, i64 %at
  %old = load $vector, ptr %old.p, align 1
  %new = call $vector @$name.of_$lanes($vector %old, $vector %values)
  store $vector %new, ptr %old.p, align 1
  br label %each
some:
  %is_none = icmp eq i$lanes %lanes, 0
  br i1 %is_none, label %each, label %single
rest:
  %is_done = icmp uge i64 %at, %bytes
  br i1 %is_done, label %done, label %single
single:
  %i = phi i64 [%at, %some], [%at, %rest], [%next, %single]
  %stop = phi i64 [%end, %some], [%bytes, %rest], [%stop, %single]
  %cell = getelementptr i8, ptr %to, i64 %i
  %value.p = getelementptr i8, ptr %from, i64 %i
  call void @$name.element(ptr %cell, ptr %value.p)
  %next = add i64 %i, $size
  %more = icmp ult i64 %next, %stop
  br i1 %more, label %single, label %each
done:
  ret void
}

define internal i64 @$name.key(i64 %address) alwaysinline $attributes {
  %kept = and i64 %address, $key_mask
  %key = or i64 %kept, $key_bits
  ret i64 %key
}

; Consecutive elements, page by page. One that is misaligned belongs to the page of its first byte.
define internal void @$name.run(ptr %table, i64 %first, ptr %values, i64 %bytes, i64 %cost) noinline $attributes {
entry:
  %held = load i32, ptr %table
  %is_alone = icmp eq i32 %held, 0
  br i1 %is_alone, label %alone, label %each
alone:
  %to = inttoptr i64 %first to ptr
  call void @$name.combine(ptr %to, ptr %values, i64 %bytes)
  ret void
each:
  %at = phi i64 [0, %entry], [%next, %each]
  %address = add i64 %first, %at
  %in_page = and i64 %address, $offset_mask
  %room = sub i64 4096, %in_page
  %left = sub i64 %bytes, %at
  %piece = call i64 @llvm.umin.i64(i64 %room, i64 %left)
  %lines = lshr i64 %piece, 6
  %total = add i64 %lines, %cost
  %key = call i64 @$name.key(i64 %address)
  %claim = call { ptr, ptr } @.claim(ptr %table, i64 %address, i64 %key, i64 %total, i64 $word, ptr @$name.combine)
  %cell = extractvalue { ptr, ptr } %claim, 0
  %lock = extractvalue { ptr, ptr } %claim, 1
  %from = getelementptr i8, ptr %values, i64 %at
  call void @$name.combine(ptr %cell, ptr %from, i64 %piece)
  call void @.release(ptr %lock)
  %next = add i64 %at, %piece
  %more = icmp ult i64 %next, %bytes
  br i1 %more, label %each, label %done
done:
  ret void
}

; The elements from `begin` up to `end`, wherever they lie.
define internal void @$name.scattered(ptr noalias %table, ptr %addresses, ptr %values, i64 %begin, i64 %end)
    noinline $attributes {
entry:
  %held = load i32, ptr %table
  %is_alone = icmp eq i32 %held, 0
  br i1 %is_alone, label %alone, label %each
alone:
  %j = phi i64 [%begin, %entry], [%after, %alone]
  %to.p = getelementptr ptr, ptr %addresses, i64 %j
  %to = load ptr, ptr %to.p
  %from = getelementptr $type, ptr %values, i64 %j
  call void @$name.element(ptr %to, ptr %from)
  %after = add i64 %j, 1
  %goes_on = icmp ult i64 %after, %end
  br i1 %goes_on, label %alone, label %done
each:
  %i = phi i64 [%begin, %entry], [%next, %updated]
  %address.p = getelementptr i64, ptr %addresses, i64 %i
  %address = load i64, ptr %address.p
  %value.p = getelementptr $type, ptr %values, i64 %i
  %value = load $type, ptr %value.p
  %key = call i64 @$name.key(i64 %address)
  %known.p = call ptr @.key_of_slot(ptr %table, i64 %address)
  %known = load i64, ptr %known.p
  %is_private = icmp eq i64 %known, %key
  br i1 %is_private, label %private, label %shared, !prof !{!"branch_weights", i32 100, i32 1}
private:
  %cell = call ptr @.private_cell(ptr %table, i64 %address)
  %old = load $type, ptr %cell
  %new = call $type @$name.of_1($type %old, $type %value)
  store $type %new, ptr %cell
  br label %updated
shared:
  %is_neutral = icmp eq $type %value, $neutral
  br i1 %is_neutral, label %updated, label %locked
locked:
  call void @$name.run(ptr %table, i64 %address, ptr %value.p, i64 $size, i64 $lone_cost)
  br label %updated
updated:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %each, label %done
done:
  ret void
}

; Runs of `bytes` each. Those that follow each other in memory are joined.
define internal void @$name.runs(ptr %table, ptr %addresses, ptr %values, i64 %count, i64 %bytes) noinline $attributes {
entry:
  br label %start
start:
  %i = phi i64 [0, %entry], [%next, %run]
  %first.p = getelementptr i64, ptr %addresses, i64 %i
  %first = load i64, ptr %first.p
  br label %join
join:
  %j = phi i64 [%i, %start], [%next, %compare]
  %length = phi i64 [%bytes, %start], [%longer, %compare]
  %next = add i64 %j, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %compare, label %run
compare:
  %found.p = getelementptr i64, ptr %addresses, i64 %next
  %found = load i64, ptr %found.p
  %end = add i64 %first, %length
  %follows = icmp eq i64 %found, %end
  %longer = add i64 %length, %bytes
  br i1 %follows, label %join, label %run
run:
  %before = mul i64 %i, %bytes
  %from = getelementptr i8, ptr %values, i64 %before
  call void @$name.run(ptr %table, i64 %first, ptr %from, i64 %length, i64 $run_cost)
  br i1 %more, label %start, label %done
done:
  ret void
}

; For a count that is a multiple of 8. Groups of 8 consecutive addresses make runs, and what lies between is scattered.
define internal void @$name.any(ptr %table, ptr %addresses, ptr %values, i64 %count) noinline $attributes {
entry:
  br label %scan
scan:
  %begin = phi i64 [0, %entry], [%begin, %no_run], [%end, %run]  ; The first element that is not done.
  %i = phi i64 [0, %entry], [%skipped, %no_run], [%end, %run]
  %is_over = icmp eq i64 %i, %count
  br i1 %is_over, label %before, label %start
start:
  %first.p = getelementptr i64, ptr %addresses, i64 %i
  %first = load i64, ptr %first.p
  %eighth.p = getelementptr i64, ptr %first.p, i64 7
  %eighth = load i64, ptr %eighth.p
  %span = sub i64 %eighth, %first
  %span_of_run = mul i64 7, $size
  %may_be_run = icmp eq i64 %span, %span_of_run
  br i1 %may_be_run, label %likely, label %no_run
likely:
  %one = insertelement <8 x i64> poison, i64 %first, i32 0
  %all = shufflevector <8 x i64> %one, <8 x i64> poison, <8 x i32> zeroinitializer
  %steps = mul <8 x i64> <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7>, splat (i64 $size)
  %group = add <8 x i64> %all, %steps
  br label %compare
compare:
  %j = phi i64 [%i, %likely], [%next, %longer]
  %expected = phi <8 x i64> [%group, %likely], [%following, %longer]
  %found.p = getelementptr i64, ptr %addresses, i64 %j
  %found = load <8 x i64>, ptr %found.p, align 8
  %are_equal = icmp eq <8 x i64> %found, %expected
  %is_run = call i1 @llvm.vector.reduce.and.v8i1(<8 x i1> %are_equal)
  %next = add i64 %j, 8
  br i1 %is_run, label %longer, label %broken
longer:
  %stride = shl <8 x i64> splat (i64 $size), splat (i64 3)
  %following = add <8 x i64> %expected, %stride
  %more = icmp ult i64 %next, %count
  br i1 %more, label %compare, label %before
broken:
  %is_empty = icmp eq i64 %j, %i
  br i1 %is_empty, label %no_run, label %before
no_run:
  %skipped = add i64 %i, 8
  br label %scan
before:
  %end = phi i64 [%i, %scan], [%next, %longer], [%j, %broken]
  %address = phi i64 [0, %scan], [%first, %longer], [%first, %broken]
  %has_scattered = icmp ult i64 %begin, %i
  br i1 %has_scattered, label %scattered, label %then
scattered:
  call void @$name.scattered(ptr %table, ptr %addresses, ptr %values, i64 %begin, i64 %i)
  br label %then
then:
  br i1 %is_over, label %done, label %run
run:
  %from = getelementptr $type, ptr %values, i64 %i
  %length = sub i64 %end, %i
  %bytes = mul i64 %length, $size
  call void @$name.run(ptr %table, i64 %address, ptr %from, i64 %bytes, i64 $run_cost)
  br label %scan
done:
  ret void
}

; Whether most elements have no neighbour, and they are spread over more than the private pages can cover.
define internal i1 @$name.is_sparse(ptr %addresses, ptr %values, i64 %count) noinline $attributes {
entry:
  br label %each
each:
  %i = phi i64 [0, %entry], [%next, %each]
  %low = phi i64 [-1, %entry], [%lower, %each]
  %high = phi i64 [0, %entry], [%higher, %each]
  %expected = phi i64 [0, %entry], [%behind, %each]
  %neighbours = phi i64 [0, %entry], [%counted, %each]
  %address.p = getelementptr i64, ptr %addresses, i64 %i
  %address = load i64, ptr %address.p
  %value.p = getelementptr $type, ptr %values, i64 %i
  %value = load $type, ptr %value.p
  %matters = icmp ne $type %value, $neutral
  %for_low = select i1 %matters, i64 %address, i64 %low
  %lower = call i64 @llvm.umin.i64(i64 %low, i64 %for_low)
  %for_high = select i1 %matters, i64 %address, i64 %high
  %higher = call i64 @llvm.umax.i64(i64 %high, i64 %for_high)
  %follows = icmp eq i64 %address, %expected
  %one = zext i1 %follows to i64
  %counted = add i64 %neighbours, %one
  %behind = add i64 %address, $size
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %each, label %done
done:
  %span = call i64 @llvm.usub.sat.i64(i64 %higher, i64 %lower)
  %is_wide = icmp ugt i64 %span, 4194304
  %half = lshr i64 %count, 1
  %are_lone = icmp ult i64 %counted, %half
  %is_sparse = and i1 %is_wide, %are_lone
  ret i1 %is_sparse
}

; With the processor's atomics. Each waits for every miss before it, so a later element's is started first.
define internal void @$name.atomically(ptr %addresses, ptr %values, i64 %count) noinline $attributes {
entry:
  %last = sub i64 %count, 1
  br label %each
each:
  %i = phi i64 [0, %entry], [%next, %updated]
  %value.p = getelementptr $type, ptr %values, i64 %i
  %value = load $type, ptr %value.p
  %is_neutral = icmp eq $type %value, $neutral
  br i1 %is_neutral, label %updated, label %first
first:
  %ahead = add i64 %i, 8
  %later = call i64 @llvm.umin.i64(i64 %ahead, i64 %last)
  %later.p = getelementptr ptr, ptr %addresses, i64 %later
  %soon = load ptr, ptr %later.p
  call void @llvm.prefetch.p0(ptr %soon, i32 1, i32 3, i32 1)
  %cell.p = getelementptr ptr, ptr %addresses, i64 %i
  %cell = load ptr, ptr %cell.p
  %guess = load atomic $type, ptr %cell monotonic, align $size
  br label %try
try:
  %old = phi $type [%guess, %first], [%found, %try]
  %new = call $type @$name.of_1($type %old, $type %value)
  %exchange = cmpxchg ptr %cell, $type %old, $type %new monotonic monotonic
  %found = extractvalue { $type, i1 } %exchange, 0
  %is_done = extractvalue { $type, i1 } %exchange, 1
  br i1 %is_done, label %updated, label %try
updated:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %each, label %done
done:
  ret void
}

; For a kernel that knows of no runs: does the update with atomics if the launch goes that way, and says whether it did.
define internal i1 @$name.if_sparse(ptr %table, ptr %addresses, ptr %values, i64 %count) alwaysinline $attributes {
entry:
  %way.p = call ptr @.way_to_update(ptr %table)
  br label %look
look:
  %way = load i32, ptr %way.p
  switch i32 %way, label %plain [i32 0, label %propose  i32 2, label %atomics]
propose:
  %is_sparse = call i1 @$name.is_sparse(ptr %addresses, ptr %values, i64 %count)
  call void @.propose_way(ptr %table, i1 %is_sparse)
  br label %look
atomics:
  call void @$name.atomically(ptr %addresses, ptr %values, i64 %count)
  ret i1 true
plain:
  ret i1 false
}
