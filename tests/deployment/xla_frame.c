/* Calls a handler as XLA does, with the structures of XLA's own header: two operands, a result, a grid and `n`. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

char message[256];
static int context;
static void *the_stream;

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *args) {
    assert(args->struct_size == XLA_FFI_Error_Create_Args_STRUCT_SIZE);
    snprintf(message, sizeof message, "%d %s", args->errc, args->message);
    return (XLA_FFI_Error *)message;
}

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args) {
    assert(args->struct_size == XLA_FFI_Stream_Get_Args_STRUCT_SIZE && (void *)args->ctx == &context);
    args->stream = the_stream;
    return the_stream ? NULL : (XLA_FFI_Error *)strcpy(message, "no stream");
}

XLA_FFI_Error *call(XLA_FFI_Handler *handler, void *stream, float *x, float *y, float *out, int programs, int n) {
    XLA_FFI_Api api = {.XLA_FFI_Error_Create = create_error, .XLA_FFI_Stream_Get = get_stream};
    XLA_FFI_Buffer buffers[] = {
        {.dtype = XLA_FFI_DataType_F32, .data = x},
        {.dtype = XLA_FFI_DataType_F32, .data = y},
        {.dtype = XLA_FFI_DataType_F32, .data = out},
    };
    int numbers[] = {programs, 1, 1, n};
    XLA_FFI_ByteSpan spans[] = {{"grid_x", 6}, {"grid_y", 6}, {"grid_z", 6}, {"n", 1}}, *names[4];
    XLA_FFI_Scalar scalars[4];
    XLA_FFI_AttrType kinds[4];
    void *values[4];
    for (int i = 0; i < 4; i++) {
        scalars[i] = (XLA_FFI_Scalar){XLA_FFI_DataType_S32, &numbers[i]};
        names[i] = &spans[i], kinds[i] = XLA_FFI_AttrType_SCALAR, values[i] = &scalars[i];
    }
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .ctx = (void *)&context,
        .stage = XLA_FFI_ExecutionStage_EXECUTE,
        .args = {.size = 2, .args = (void *[]){&buffers[0], &buffers[1]}},
        .rets = {.size = 1, .rets = (void *[]){&buffers[2]}},
        .attrs = {.size = 4, .types = kinds, .names = names, .attrs = values},
    };
    the_stream = stream;
    return handler(&frame);
}
