/* The native methods of mpi.Jni: all that the bindings need of the JVM. */
#include <mpi.h>
#include <stdlib.h>

#include "support.h"

static JavaVM *machine;
static jclass reduction;
static jmethodID apply;
/* The field that holds a direct buffer's address. It is null in a JDK whose buffers have no such field. */
static jfieldID buffer_address;

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *loader, void *unused)
{
    JNIEnv *jvm;
    if ((*loader)->GetEnv(loader, (void **)&jvm, JNI_VERSION_1_8) != JNI_OK) return JNI_ERR;
    jclass buffer = (*jvm)->FindClass(jvm, "java/nio/Buffer");
    if (buffer) buffer_address = (*jvm)->GetFieldID(jvm, buffer, "address", "J");
    (*jvm)->ExceptionClear(jvm);
    jclass found = (*jvm)->FindClass(jvm, "mpi/Reduction");
    if (!found) return JNI_ERR;
    machine = loader;
    reduction = (*jvm)->NewGlobalRef(jvm, found);
    apply = (*jvm)->GetStaticMethodID(jvm, found, "apply", "(JJIJ)V");
    return reduction && apply ? JNI_VERSION_1_8 : JNI_ERR;
}

/* Returns a buffer's address. GetDirectBufferAddress reads the same field, but first
   enters the JVM to check the class, which Region has done. */
void *locate(JNIEnv *jvm, jobject direct, jlong address)
{
    if (!direct) return (void *)address;
    if (buffer_address) return (void *)(*jvm)->GetLongField(jvm, direct, buffer_address);
    return (*jvm)->GetDirectBufferAddress(jvm, direct);
}

/* The C function of every Java operation. Any thread that makes progress may run it, the library's own among them. */
static void reduce_in_java(void *in, void *inout, int *count, MPI_Datatype *type)
{
    JNIEnv *jvm;
    int is_foreign = (*machine)->GetEnv(machine, (void **)&jvm, JNI_VERSION_1_8) != JNI_OK;
    if (is_foreign && (*machine)->AttachCurrentThreadAsDaemon(machine, (void **)&jvm, NULL) != JNI_OK)
        MPI_Abort(MPI_COMM_WORLD, 1);
    (*jvm)->CallStaticVoidMethod(jvm, reduction, apply, (jlong)(intptr_t)in, (jlong)(intptr_t)inout, (jint)*count,
                                 (jlong)*type);
    if ((*jvm)->ExceptionCheck(jvm)) {
        (*jvm)->ExceptionDescribe(jvm);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (is_foreign) (*machine)->DetachCurrentThread(machine);
}

JNIEXPORT jlong JNICALL Java_mpi_Jni_userFunction(JNIEnv *jvm, jclass owner)
{
    return (intptr_t)reduce_in_java;
}

JNIEXPORT jlong JNICALL Java_mpi_Jni_dupFunction(JNIEnv *jvm, jclass owner)
{
    return (intptr_t)MPI_COMM_DUP_FN;
}

JNIEXPORT jlong JNICALL Java_mpi_Jni_inPlace(JNIEnv *jvm, jclass owner)
{
    return (intptr_t)MPI_IN_PLACE;
}

JNIEXPORT jlong JNICALL Java_mpi_Jni_address(JNIEnv *jvm, jclass owner, jobject buffer)
{
    return (intptr_t)(*jvm)->GetDirectBufferAddress(jvm, buffer);
}

JNIEXPORT jobject JNICALL Java_mpi_Jni_wrap(JNIEnv *jvm, jclass owner, jlong address, jint bytes)
{
    return (*jvm)->NewDirectByteBuffer(jvm, (void *)address, bytes);
}

JNIEXPORT jlong JNICALL Java_mpi_Jni_malloc(JNIEnv *jvm, jclass owner, jlong bytes)
{
    return (intptr_t)malloc(bytes);
}

JNIEXPORT void JNICALL Java_mpi_Jni_free(JNIEnv *jvm, jclass owner, jlong address)
{
    free((void *)address);
}

#define COPY(descriptor, Type) \
    case descriptor: \
        (to_array ? (void)(*jvm)->Set##Type##ArrayRegion(jvm, array, first, count, (void *)address) \
                  : (void)(*jvm)->Get##Type##ArrayRegion(jvm, array, first, count, (void *)address)); \
        break

JNIEXPORT void JNICALL Java_mpi_Jni_copy(JNIEnv *jvm, jclass owner, jobject array, jchar descriptor, jint first,
                                         jint count, jlong address, jboolean to_array)
{
    switch (descriptor) {
        COPY('Z', Boolean);
        COPY('B', Byte);
        COPY('C', Char);
        COPY('S', Short);
        COPY('I', Int);
        COPY('J', Long);
        COPY('F', Float);
        COPY('D', Double);
    }
}
