"""The SMTP client: sessions, authentication and the meaning of rejections."""
