/* Where this host keeps the certificates that TLS trusts. */
#pragma once

/* Either may be NULL. */
struct ca_store {
    const char *bundle;
    const char *folder;
};

/* SSL_CERT_FILE and SSL_CERT_DIR, or else the first store found. It looks only once. */
struct ca_store ca_store_of_host(void);
