; `ttc.update` for one kind of update and one type of element, which is held as an integer. See updates.ll.

; Consecutive elements of the caller's memory.
define internal void @$name.apply(ptr %to, ptr %from, i64 %bytes) noinline $attributes {
entry:
  br label %each
each:
  %at = phi i64 [0, %entry], [%end, %group], [%next, %single]
  %cell = getelementptr i8, ptr %to, i64 %at
  %value.p = getelementptr i8, ptr %from, i64 %at
  %address = ptrtoint ptr %cell to i64
  %offset = urem i64 %address, $group_bytes
  %is_aligned = icmp eq i64 %offset, 0
  %end = add i64 %at, $group_bytes
  %fits = icmp ule i64 %end, %bytes
  %is_group = and i1 %is_aligned, %fits
  br i1 %is_group, label %group, label %rest
group:
  call void @$name.atomic_$group_lanes(ptr %cell, ptr %value.p)
  br label %each
rest:
  %is_done = icmp uge i64 %at, %bytes
  br i1 %is_done, label %done, label %single
single:
  call void @$name.atomic_1(ptr %cell, ptr %value.p)
  %next = add i64 %at, $size
  br label %each
done:
  ret void
}

; One element of a private page.
define internal void @$name.gather_one(ptr %to, ptr %from) alwaysinline $attributes {
  %old = load $type, ptr %to
  %value = load $type, ptr %from
  %new = call $type @$name.of_1($type %old, $type %value)
  store $type %new, ptr %to
  ret void
}

; Consecutive elements of a private page.
define internal void @$name.gather(ptr %to, ptr %from, i64 %bytes) alwaysinline $attributes {
entry:
  br label %each
each:
  %at = phi i64 [0, %entry], [%end, %vector], [%next, %single]
  %cell = getelementptr i8, ptr %to, i64 %at
  %value.p = getelementptr i8, ptr %from, i64 %at
  %end = add i64 %at, $vector_bytes
  %fits = icmp ule i64 %end, %bytes
  br i1 %fits, label %vector, label %rest
vector:
  %old = load $vector, ptr %cell, align 1
  %values = load $vector, ptr %value.p, align 1
  %new = call $vector @$name.of_$lanes($vector %old, $vector %values)
  store $vector %new, ptr %cell, align 1
  br label %each
rest:
  %is_done = icmp uge i64 %at, %bytes
  br i1 %is_done, label %done, label %single
single:
  call void @$name.gather_one(ptr %cell, ptr %value.p)
  %next = add i64 %at, $size
  br label %each
done:
  ret void
}

define internal i64 @$name.key(i64 %address) alwaysinline $attributes {
  %kept = and i64 %address, $key_mask
  %key = or i64 %kept, $key_bits
  ret i64 %key
}

; Consecutive elements, page by page. One that is misaligned belongs to the page of its first byte.
define internal void @$name.run(ptr %table, i64 %first, ptr %values, i64 %bytes) noinline $attributes {
entry:
  br label %each
each:
  %at = phi i64 [0, %entry], [%next, %updated]
  %address = add i64 %first, %at
  %in_page = and i64 %address, $offset_mask
  %room = sub i64 4096, %in_page
  %left = sub i64 %bytes, %at
  %piece = call i64 @llvm.umin.i64(i64 %room, i64 %left)
  %from = getelementptr i8, ptr %values, i64 %at
  %groups = udiv i64 %piece, $group_bytes
  %key = call i64 @$name.key(i64 %address)
  %is_private = call i1 @.claim(ptr %table, i64 %key, i64 %groups, i64 $word, ptr @$name.apply)
  br i1 %is_private, label %private, label %shared
private:
  %cell = call ptr @.private_cell(ptr %table, i64 %address)
  call void @$name.gather(ptr %cell, ptr %from, i64 %piece)
  br label %updated
shared:
  %to = inttoptr i64 %address to ptr
  call void @$name.apply(ptr %to, ptr %from, i64 %piece)
  br label %updated
updated:
  %next = add i64 %at, %piece
  %more = icmp ult i64 %next, %bytes
  br i1 %more, label %each, label %done
done:
  ret void
}

; The elements from `begin` up to `end`, wherever they lie.
define internal void @$name.scattered(ptr %table, ptr %addresses, ptr %values, i64 %begin, i64 %end) noinline $attributes {
entry:
  %last = sub i64 %end, 1
  br label %each
each:
  %i = phi i64 [%begin, %entry], [%next, %updated]
  %address.p = getelementptr i64, ptr %addresses, i64 %i
  %address = load i64, ptr %address.p
  %value.p = getelementptr $type, ptr %values, i64 %i
  %key = call i64 @$name.key(i64 %address)
  %known.p = call ptr @.key_of_slot(ptr %table, i64 %address)
  %known = load i64, ptr %known.p
  %is_private = icmp eq i64 %known, %key
  br i1 %is_private, label %private, label %other, !prof !{!"branch_weights", i32 100, i32 1}
private:
  %cell = call ptr @.private_cell(ptr %table, i64 %address)
  call void @$name.gather_one(ptr %cell, ptr %value.p)
  br label %updated
other:  ; An atomic waits for every miss before it, so a later element's is started first.
  %ahead = add i64 %i, 16
  %later = call i64 @llvm.umin.i64(i64 %ahead, i64 %last)
  %later.p = getelementptr ptr, ptr %addresses, i64 %later
  %soon = load ptr, ptr %later.p
  call void @llvm.prefetch.p0(ptr %soon, i32 1, i32 3, i32 1)
  %is_bought = call i1 @.claim(ptr %table, i64 %key, i64 0, i64 $word, ptr @$name.apply)
  br i1 %is_bought, label %private, label %shared
shared:
  %to = inttoptr i64 %address to ptr
  call void @$name.atomic_1(ptr %to, ptr %value.p)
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
  call void @$name.run(ptr %table, i64 %first, ptr %from, i64 %length)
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
  call void @$name.run(ptr %table, i64 %address, ptr %from, i64 %bytes)
  br label %scan
done:
  ret void
}
