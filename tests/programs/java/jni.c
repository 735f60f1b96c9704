// SPDX-License-Identifier: MIT
// The native methods of Callers.java and Blocked.java.
#include <jni.h>
#include <unistd.h>

JNIEXPORT jlong Java_Callers_jni_1native(JNIEnv *env, jclass class, jlong x);
JNIEXPORT jlong Java_Callers_handles(JNIEnv *env, jclass class, jlong x);
JNIEXPORT void Java_Blocked_inNative(JNIEnv *env, jclass class);

JNIEXPORT jlong Java_Callers_jni_1native(JNIEnv *env, jclass class, jlong x)
{
	static jmethodID back;
	if (!back)
		back = (*env)->GetStaticMethodID(env, class, "jni_native_back", "(J)J");
	return (*env)->CallStaticLongMethod(env, class, back, x) + 1;
}

// To release a handle, older JVMs call a routine that has neither a frame nor a published name.
JNIEXPORT jlong Java_Callers_handles(JNIEnv *env, jclass class, jlong x)
{
	for (int i = 0; i < 1000; i++)
		(*env)->DeleteGlobalRef(env, (*env)->NewGlobalRef(env, class));
	return x;
}

JNIEXPORT void Java_Blocked_inNative(JNIEnv *env, jclass class)
{
	for (;;)
		pause();
}
