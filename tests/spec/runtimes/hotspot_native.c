// The native method of Shares.java, which calls back into Java.
#include <jni.h>

JNIEXPORT void JNICALL Java_Shares_outward(JNIEnv *env, jclass class);

JNIEXPORT void JNICALL Java_Shares_outward(JNIEnv *env, jclass class)
{
    (*env)->CallStaticVoidMethod(env, class,
                                 (*env)->GetStaticMethodID(env, class, "inward", "()V"));
    (*env)->ExceptionCheck(env);
}
