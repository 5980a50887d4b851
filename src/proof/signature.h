/*
 * Ed25519, with the private key in a file that the server reads.
 */
#ifndef INCQL_SIGNATURE_H
#define INCQL_SIGNATURE_H

extern void signature_define_settings(void);

#endif
