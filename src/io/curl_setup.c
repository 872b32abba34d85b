#include "io/curl_setup.h"

#include "ca_store.h"

bool curl_setup_handle(CURL *easy, const char *ca_file)
{
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Without this, ending a transfer would wait for its name lookup, and hold up the whole thread.
     */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    /* Both are set: beside a bundle, libcurl's built-in folder would add to what is trusted, and
     * make it parse the bundle again for every connection. */
    struct ca_store trust = ca_file ? (struct ca_store){.bundle = ca_file} : ca_store_of_host();
    return curl_easy_setopt(easy, CURLOPT_CAINFO, trust.bundle) == CURLE_OK &&
           curl_easy_setopt(easy, CURLOPT_CAPATH, trust.folder) == CURLE_OK;
}

CURLM *curl_setup_new_multi(void)
{
    CURLM *multi = curl_multi_init();
#if CURL_AT_LEAST_VERSION(8, 20, 0)
    /* The lookup threads belong to the multi handle, whose cleanup would wait for them. */
    if (multi)
        curl_multi_setopt(multi, CURLMOPT_QUICK_EXIT, 1L);
#endif
    return multi;
}
