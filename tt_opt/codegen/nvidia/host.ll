; What the host functions of a GPU library share. Each function returns a CUresult.
; `@tt.driver.NAME` holds the driver's function NAME once @tt.open_driver has run.

declare ptr @dlopen(ptr, i32)
declare ptr @dlsym(ptr, ptr)
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)

@tt.driver_name = private constant [13 x i8] c"libcuda.so.1\00"
@tt.once = internal global i32 0
@tt.driver_status = internal global i32 100 ; CUDA_ERROR_NO_DEVICE, until the driver is open.
@tt.lock = internal global [8 x i64] zeroinitializer

define internal void @tt.open_driver() nounwind {
  %handle = call ptr @dlopen(ptr @tt.driver_name, i32 2)
  %missing = icmp eq ptr %handle, null
  br i1 %missing, label %done, label %look_up
look_up:
  %complete = call i1 @tt.find_driver_functions(ptr %handle)
  store i32 35, ptr @tt.driver_status ; CUDA_ERROR_INSUFFICIENT_DRIVER
  br i1 %complete, label %start, label %done
start:
  %init = load ptr, ptr @tt.driver.cuInit
  %status = call i32 %init(i32 0)
  store i32 %status, ptr @tt.driver_status
  br label %done
done:
  ret void
}

define internal i32 @tt.driver() nounwind {
  call i32 @pthread_once(ptr @tt.once, ptr @tt.open_driver)
  %status = load i32, ptr @tt.driver_status
  ret i32 %status
}
