#include "bootstrap/handshake.h"

#include "base/descriptor.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PROTOCOL = 3 };

typedef union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} descriptor_space;

sc_release sc_this_release(void) {
    sc_release release = {.protocol = PROTOCOL};
    snprintf(release.version, sizeof release.version, "%s", symcoll_version());
    return release;
}

bool sc_release_compatible(const sc_release *release) {
    return release->protocol == PROTOCOL && strcmp(release->version, symcoll_version()) == 0;
}

bool sc_same_user(int connection, pid_t *pid) {
    struct ucred other;
    socklen_t bytes = sizeof other;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &bytes) != 0)
        return false;
    if (pid)
        *pid = other.pid;
    return other.uid == geteuid();
}

sc_receipt sc_receive_request(int connection, sc_request *request) {
    ssize_t bytes = recv(connection, request, sizeof *request, MSG_DONTWAIT | MSG_TRUNC);
    if (bytes < 0 && errno == EAGAIN)
        return SC_NOT_YET;
    if (bytes != sizeof *request)
        return SC_RUBBISH;
    request->release.version[sizeof request->release.version - 1] = '\0';
    request->terms[sizeof request->terms - 1] = '\0';
    return SC_RECEIVED;
}

static void send_message(int connection, sc_reply *reply, int descriptor) {
    descriptor_space space = {.bytes = {0}};
    struct iovec data = {reply, sizeof *reply};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (descriptor >= 0) {
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        space.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&space.header), &descriptor, sizeof descriptor);
        message.msg_control = &space;
        message.msg_controllen = sizeof space;
    }
    sendmsg(connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* If this fails, as it does while too many descriptors are in flight, the client asks again. */
void sc_send_reply(int connection, symcoll_status status, int descriptor) {
    sc_reply reply = {.status = (int32_t)status};
    if (status != SYMCOLL_OK)
        snprintf(reply.message, sizeof reply.message, "%s", symcoll_last_error());
    send_message(connection, &reply, status == SYMCOLL_OK ? descriptor : -1);
}

static symcoll_status await_reply(int connection, sc_wait *wait, sc_answer *answer) {
    sc_reply reply;
    descriptor_space space = {.bytes = {0}};
    struct iovec data = {&reply, sizeof reply};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof space};
    ssize_t bytes;
    while ((bytes = recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) < 0 && errno == EAGAIN)
        SC_TRY(sc_wait_on_descriptor(wait, connection));
    int descriptor = -1;
    if (bytes >= 0 && message.msg_controllen >= CMSG_LEN(sizeof descriptor) &&
        space.header.cmsg_type == SCM_RIGHTS)
        memcpy(&descriptor, CMSG_DATA(&space.header), sizeof descriptor);
    bool whole = bytes == sizeof reply && !(message.msg_flags & MSG_TRUNC);
    if (whole && reply.status == SYMCOLL_OK) {
        errno = EMFILE; /* the kernel drops a descriptor that it has no room for */
        answer->descriptor = sc_off_standard_streams(descriptor);
        return answer->descriptor < 0 ? sc_system_error("cannot receive a peer's descriptor")
                                      : SYMCOLL_OK;
    }
    if (descriptor >= 0)
        close(descriptor);
    if (!whole)
        return SYMCOLL_OK;                                   /* it hung up, which means "later" */
    bool known = (uint32_t)reply.status < SYMCOLL_NOT_READY; /* a later release may have more */
    return sc_error(known ? reply.status : SYMCOLL_ERR_SYSTEM, "%.*s",
                    (int)sizeof reply.message - 1, reply.message);
}

static symcoll_status ask(int connection, const sc_address *address, const sc_request *request,
                          sc_wait *wait, sc_answer *answer) {
    struct sockaddr_un socket_address;
    socklen_t length = sc_address_socket(address, &socket_address);
    if (connect(connection, (struct sockaddr *)&socket_address, length) != 0) {
        answer->absent = errno == ECONNREFUSED || errno == ENOENT;
        if (answer->absent || errno == EAGAIN || errno == EINTR)
            return SYMCOLL_OK;
        return sc_system_error("cannot connect to a peer");
    }
    if (!sc_same_user(connection, NULL))
        return sc_error(SYMCOLL_ERR_SYSTEM, "the socket @%s belongs to another user",
                        socket_address.sun_path + 1);
    if (send(connection, request, sizeof *request, MSG_NOSIGNAL) < 0)
        return errno == EPIPE || errno == ECONNRESET ? SYMCOLL_OK
                                                     : sc_system_error("cannot write to a peer");
    return await_reply(connection, wait, answer);
}

symcoll_status sc_knock(const sc_address *address, uint64_t item, const char *terms, sc_wait *wait,
                        sc_answer *answer) {
    *answer = (sc_answer){.descriptor = -1};
    sc_request request = {
        .release = sc_this_release(),
        .secret = {address->secret[0], address->secret[1]},
        .item = item,
    };
    snprintf(request.terms, sizeof request.terms, "%s", terms);
    int connection =
        sc_off_standard_streams(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connection < 0)
        return sc_system_error("cannot make a socket");
    symcoll_status status = ask(connection, address, &request, wait, answer);
    close(connection);
    return status;
}
