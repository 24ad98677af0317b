; A thread's table of packed panels, for one operand of one dot.
;
; Until a key comes back, every panel goes to slot 0, which stays in the core's cache. From then on, and from the
; start if one came back in the launch before, each has a slot of its own. A full table starts again.

%Panels = type { i32, i32, i32, i32, [2048 x i16], [1024 x i8], [0 x i64] }
; entries, whether to keep panels, the entry in slot 0, unused, hashed entry numbers + 1, whether kept, keys

define internal void @.reset_panels(ptr %table, ptr %history) alwaysinline $attributes {
  call void @llvm.memset.p0.i64(ptr %table, i8 0, i64 4112, i1 false)
  %keeps = load atomic i32, ptr %history monotonic, align 4
  %keeps.p = getelementptr %Panels, ptr %table, i64 0, i32 1
  store i32 %keeps, ptr %keeps.p
  ret void
}

; Returns the slot, and whether it has yet to be filled. The history is two i32: was there reuse before, and is there now?
define internal { i32, i1 } @.find_panel(ptr %table, ptr %history, ptr %key, i64 %words, i64 %hash, i32 %capacity)
    alwaysinline $attributes {
entry:
  %keeps.p = getelementptr %Panels, ptr %table, i64 0, i32 1
  %passing.p = getelementptr %Panels, ptr %table, i64 0, i32 2
  %hashed = getelementptr %Panels, ptr %table, i64 0, i32 4
  %kept = getelementptr %Panels, ptr %table, i64 0, i32 5
  %keys = getelementptr %Panels, ptr %table, i64 0, i32 6
  %home = lshr i64 %hash, 53
  br label %probe
probe:
  %place = phi i64 [%home, %entry], [%wrapped, %next], [%home, %clear]
  %number.p = getelementptr i16, ptr %hashed, i64 %place
  %number = load i16, ptr %number.p
  %is_free = icmp eq i16 %number, 0
  %number64 = zext i16 %number to i64
  %candidate = sub i64 %number64, 1
  %candidate.start = mul i64 %candidate, %words
  %candidate.key = getelementptr i64, ptr %keys, i64 %candidate.start
  br i1 %is_free, label %absent, label %compare
compare:
  %word = phi i64 [0, %probe], [%following, %equal]
  %theirs.p = getelementptr i64, ptr %candidate.key, i64 %word
  %theirs = load i64, ptr %theirs.p
  %ours.p = getelementptr i64, ptr %key, i64 %word
  %ours = load i64, ptr %ours.p
  %is_equal = icmp eq i64 %theirs, %ours
  br i1 %is_equal, label %equal, label %next
equal:
  %following = add i64 %word, 1
  %is_whole = icmp eq i64 %following, %words
  br i1 %is_whole, label %found, label %compare
next:
  %beside = add i64 %place, 1
  %wrapped = and i64 %beside, 2047
  br label %probe
found:
  %passing = load i32, ptr %passing.p
  %candidate32 = trunc i64 %candidate to i32
  %is_kept.p = getelementptr i8, ptr %kept, i64 %candidate
  %is_kept8 = load i8, ptr %is_kept.p
  %is_kept = icmp ne i8 %is_kept8, 0
  %is_latest = icmp eq i32 %passing, %candidate32
  %is_not_kept = xor i1 %is_kept, true
  %is_passing = and i1 %is_latest, %is_not_kept
  br i1 %is_passing, label %in_slot_0, label %reused
in_slot_0:
  ret { i32, i1 } zeroinitializer
reused:
  store i32 1, ptr %keeps.p
  store i8 1, ptr %is_kept.p
  %seen.p = getelementptr i32, ptr %history, i64 1
  %seen = load atomic i32, ptr %seen.p monotonic, align 4
  %is_news = icmp eq i32 %seen, 0
  br i1 %is_news, label %tell, label %told
tell:
  store atomic i32 1, ptr %seen.p monotonic, align 4
  br label %told
told:
  %own = zext i16 %number to i32
  %with_slot = insertvalue { i32, i1 } poison, i32 %own, 0
  %result = insertvalue { i32, i1 } %with_slot, i1 %is_not_kept, 1
  ret { i32, i1 } %result
absent:
  %count = load i32, ptr %table
  %is_full = icmp eq i32 %count, %capacity
  br i1 %is_full, label %clear, label %add
clear:
  store i32 0, ptr %table
  call void @llvm.memset.p0.i64(ptr %hashed, i8 0, i64 4096, i1 false)
  br label %probe
add:
  %more = add i32 %count, 1
  store i32 %more, ptr %table
  %more16 = trunc i32 %more to i16
  store i16 %more16, ptr %number.p
  %count64 = zext i32 %count to i64
  %start = mul i64 %count64, %words
  %new.key = getelementptr i64, ptr %keys, i64 %start
  %bytes = shl i64 %words, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %new.key, ptr %key, i64 %bytes, i1 false)
  %keeps = load i32, ptr %keeps.p
  %keeps8 = trunc i32 %keeps to i8
  %new.is_kept = getelementptr i8, ptr %kept, i64 %count64
  store i8 %keeps8, ptr %new.is_kept
  store i32 %count, ptr %passing.p
  %slot = mul i32 %more, %keeps
  %fresh = insertvalue { i32, i1 } { i32 poison, i1 true }, i32 %slot, 0
  ret { i32, i1 } %fresh
}
