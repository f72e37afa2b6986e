#include "common/connection/handshake.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace stele::connection {
namespace {

class Handshake : public testing::Test {
 protected:
  using Words = std::vector<std::string_view>;

  std::string send_auth(const Words& words) {
    auth(identity_, words, users_, output_);
    return output_.take_string();
  }
  std::string send_hello(const Words& words) {
    hello(identity_, words, users_, output_);
    return output_.take_string();
  }

  acl::Users users_{acl::User::make_default("sesame")};
  Identity identity_;
  resp::Output output_;
};

TEST_F(Handshake, OnlyTheWholePasswordOpens) {
  for (const std::string_view attempt :
       Words{"", "sesam", "sesamE", "sesames", "sesamesesame", {"sesame\0", 7}}) {
    EXPECT_TRUE(send_auth({"auth", attempt}).starts_with("-WRONGPASS")) << attempt;
  }
  EXPECT_TRUE(send_auth({"auth", "Default", "sesame"}).starts_with("-WRONGPASS"));
  EXPECT_FALSE(identity_.authenticated);
  EXPECT_EQ(send_auth({"auth", "sesame"}), "+OK\r\n");
  EXPECT_TRUE(identity_.authenticated);
}

TEST_F(Handshake, AWrongPasswordDoesNotLogOut) {
  send_auth({"auth", "default", "sesame"});
  send_auth({"auth", "wrong"});
  EXPECT_TRUE(identity_.authenticated);
}

TEST_F(Handshake, HelloChangesTheProtocolOnlyIfItSucceeds) {
  EXPECT_TRUE(send_hello({"hello", "3"}).starts_with("-NOAUTH"));
  EXPECT_TRUE(send_hello({"hello", "3", "auth", "default", "wrong"}).starts_with("-WRONGPASS"));
  EXPECT_EQ(identity_.protocol, resp::Protocol::kResp2);
  EXPECT_TRUE(send_hello({"hello", "3", "AUTH", "default", "sesame"}).starts_with("%7\r\n"));
  EXPECT_TRUE(send_hello({"hello"}).starts_with("%7\r\n"));
  EXPECT_TRUE(send_hello({"hello", "2"}).starts_with("*14\r\n"));
}

TEST_F(Handshake, AnOptionCannotBreakTheErrorsFrame) {
  EXPECT_EQ(send_hello({"hello", "3", "x\r\n+OK"}),
            "-ERR Syntax error in HELLO option 'x  +OK'\r\n");
}

TEST_F(Handshake, ResetLogsOutButKeepsTheId) {
  identity_ = {.id = 7, .db = 3};
  send_hello({"hello", "3", "auth", "default", "sesame", "setname", "app"});
  reset(identity_, users_, output_);
  EXPECT_EQ(output_.take_string(), "+RESET\r\n");
  EXPECT_FALSE(identity_.authenticated);
  EXPECT_EQ(identity_.protocol, resp::Protocol::kResp2);
  EXPECT_EQ(identity_.name, "");
  EXPECT_EQ(identity_.db, 0);
  EXPECT_EQ(identity_.id, 7U);
}

TEST_F(Handshake, SetinfoTakesOneWordForAKnownField) {
  client_setinfo(identity_, Words{"client", "setinfo", "LIB-VER", "1.2"}, output_);
  client_setinfo(identity_, Words{"client", "setinfo", "lib-ver", "1 3"}, output_);
  client_setinfo(identity_, Words{"client", "setinfo", "other", "1.4"}, output_);
  EXPECT_EQ(output_.take_string(),
            "+OK\r\n-ERR lib-ver cannot contain spaces, newlines or special characters.\r\n"
            "-ERR Unrecognized option 'other'\r\n");
  EXPECT_EQ(identity_.library_version, "1.2");
}

TEST_F(Handshake, KnowsHttp) {
  EXPECT_TRUE(is_http(Words{"POST", "/", "HTTP/1.1"}));
  EXPECT_TRUE(is_http(Words{"Host:", "localhost"}));
  EXPECT_FALSE(is_http(Words{"GET", "post"}));
}

}  // namespace
}  // namespace stele::connection
