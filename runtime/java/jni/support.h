#include <jni.h>
#include <stdint.h>

/* The memory of `direct`, or `address` if that is null. */
__attribute__((visibility("hidden"))) void *locate(JNIEnv *jvm, jobject direct, jlong address);
