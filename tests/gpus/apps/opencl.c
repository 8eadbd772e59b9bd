/* opencl kernel|event: 0.5 s on the host, and then 1 s of waiting for an OpenCL device. */
#include "spin.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static const char *source = "kernel void cube(global long *x) {"
                            "    for (int i = 0; i < 10000000; i++) *x = *x * *x * *x + 1; }";

KEEP static void assemble(void){BURN(0.5)}

KEEP static void solve(cl_command_queue queue, cl_kernel kernel, double seconds) {
    const double end = seconds_of(CLOCK_MONOTONIC) + seconds;
    do {
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
        clFinish(queue);
    } while (seconds_of(CLOCK_MONOTONIC) < end);
}

static void *complete_later(void *event) {
    sleep(1);
    clSetUserEventStatus(event, CL_COMPLETE);
    return NULL;
}

/* No thread runs meanwhile, as with a real GPU. */
KEEP static void await(cl_context context, cl_command_queue queue) {
    cl_event event = clCreateUserEvent(context, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, complete_later, event);
    clEnqueueMarkerWithWaitList(queue, 1, &event, NULL);
    clFinish(queue);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (argc < 2 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL))
        return 1;
    cl_kernel kernel = clCreateKernel(program, "cube", NULL);
    cl_mem memory = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_long), NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), (const void *)&memory);
    assemble();
    if (strcmp(argv[1], "kernel") == 0)
        solve(queue, kernel, 1);
    else
        await(context, queue);
    return 0;
}
