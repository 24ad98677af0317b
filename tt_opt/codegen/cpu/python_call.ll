; A function for Python, of the kind METH_FASTCALL, that launches a kernel whose arguments are all integers or tensors.
;
; It is called with a plan, as bytes, the grid and the arguments, and returns the status.

%Plan = type { ptr, ptr, [0 x i8] }
; the kernel's entry point, a function that gives a tensor's address, and which of the later objects are tensors

declare ptr @PyBytes_AsString(ptr)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare ptr @PyLong_FromLong(i64)
declare ptr @PyErr_Occurred()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define ptr @tt_opt_call(ptr %self, ptr %objects, i64 %count) nounwind {
entry:
  %words = alloca i64, i64 %count
  %bytes = load ptr, ptr %objects
  %plan = call ptr @PyBytes_AsString(ptr %bytes)
  %function = load ptr, ptr %plan, align 1
  %address_of.p = getelementptr %Plan, ptr %plan, i64 0, i32 1
  %address_of = load ptr, ptr %address_of.p, align 1
  %last = sub i64 %count, 1
  br label %convert
convert:
  %i = phi i64 [0, %entry], [%next, %converted]
  %next = add i64 %i, 1
  %object.p = getelementptr ptr, ptr %objects, i64 %next
  %object = load ptr, ptr %object.p
  %kind.p = getelementptr %Plan, ptr %plan, i64 0, i32 2, i64 %i
  %kind = load i8, ptr %kind.p
  %is_tensor = icmp ne i8 %kind, 0
  br i1 %is_tensor, label %tensor, label %integer
tensor:
  %address = call i64 %address_of(ptr %object)
  br label %converted
integer:
  %number = call i64 @PyLong_AsUnsignedLongLongMask(ptr %object)
  %may_have_failed = icmp eq i64 %number, -1
  br i1 %may_have_failed, label %look, label %converted
look:
  %error = call ptr @PyErr_Occurred()
  %is_fine = icmp eq ptr %error, null
  br i1 %is_fine, label %converted, label %failed
failed:
  ret ptr null
converted:
  %word = phi i64 [%address, %tensor], [%number, %integer], [%number, %look]
  %word.p = getelementptr i64, ptr %words, i64 %i
  store i64 %word, ptr %word.p
  %more = icmp slt i64 %next, %last
  br i1 %more, label %convert, label %launch
launch:
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 %function(ptr %words)
  call void @PyEval_RestoreThread(ptr %thread)
  %wide = sext i32 %status to i64
  %result = call ptr @PyLong_FromLong(i64 %wide)
  ret ptr %result
}
