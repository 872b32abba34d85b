#include "ca_store.h"

#include <curl/curl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* RHEL, Amazon Linux */
    "/etc/ssl/ca-bundle.pem",             /* SUSE */
    "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
    NULL,
};

/* For an image with no store of its own: patterns under the prefix that holds bin/tracecar. */
static const char *const environment_bundles[] = {
    "ssl/cacert.pem", /* conda */
    "lib/python3*/*-packages/certifi/cacert.pem",
    NULL,
};

static struct ca_store trust;
static char found_bundle[PATH_MAX];

static const char *nonempty_env(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_readable(const char *path)
{
    return path && access(path, R_OK) == 0;
}

static const char *bundle_of_system(void)
{
    const char *built_in = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (is_readable(built_in))
        return built_in;
    const char *const *bundle = system_bundles;
    while (*bundle && !is_readable(*bundle))
        bundle++;
    return *bundle;
}

static const char *bundle_of_environment(void)
{
    char program[PATH_MAX] = "", pattern[2 * PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return NULL;
    const char *prefix = dirname(dirname(program));
    for (const char *const *bundle = environment_bundles; *bundle && !*found_bundle; bundle++) {
        glob_t matches;
        snprintf(pattern, sizeof(pattern), "%s/%s", prefix, *bundle);
        if (glob(pattern, 0, NULL, &matches) == 0)
            snprintf(found_bundle, sizeof(found_bundle), "%s", matches.gl_pathv[0]);
        globfree(&matches);
    }
    return *found_bundle ? found_bundle : NULL;
}

static void find_store(void)
{
    trust = (struct ca_store){nonempty_env("SSL_CERT_FILE"), nonempty_env("SSL_CERT_DIR")};
    if (trust.bundle || trust.folder)
        return;
    trust.bundle = bundle_of_system();
    if (!trust.bundle)
        trust.bundle = bundle_of_environment();
    if (!trust.bundle)
        trust.folder = curl_version_info(CURLVERSION_NOW)->capath ?: "/etc/ssl/certs";
}

struct ca_store ca_store_of_host(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_store);
    return trust;
}
